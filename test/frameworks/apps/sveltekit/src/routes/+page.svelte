<script>
const { data } = $props();
let waves = $state(0);
</script>

<h1>{data.greeting}</h1>
<p>You are {data.guest}</p>
<button type="button" onclick={() => waves++}>Waves: {waves}</button>
<form method="post">
  <input name="guest" />
  <button type="submit">Sign</button>
</form>
