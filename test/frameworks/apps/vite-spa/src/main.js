const { greeting, guest } = await (await fetch("/api/page")).json();
document.querySelector("h1").textContent = greeting;
document.querySelector("p").textContent = `You are ${guest}`;
