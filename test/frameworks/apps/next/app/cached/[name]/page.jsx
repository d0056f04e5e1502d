export const revalidate = 1;

export function generateStaticParams() {
  return [];
}

export default function Cached() {
  return <h1>{`Rendering ${crypto.randomUUID()}`}</h1>;
}
