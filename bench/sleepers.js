/** Starts runs that sleep, and reads what became of them. It is both the entry and the `durable` module. */
export function* sleeper(ctx, until) {
  yield* ctx.sleep({ until: new Date(until) });
  return Date.now() - until;
}

export default {
  async fetch(request, { LOAMS: { durable } }) {
    const { ids, until } = await request.json();
    const ask = (id) => (until ? durable.start("sleeper", id, until) : durable.get(id));
    return Response.json(await Promise.all(ids.map(ask)));
  },
};
