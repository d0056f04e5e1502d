export default function About() {
  return <h1>About the guest book</h1>;
}
