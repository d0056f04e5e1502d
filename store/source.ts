/** Bytes that are on their way to being stored. `length` is what their sender declared. */
export interface Source {
  chunks: AsyncIterable<Uint8Array>;
  length: number | undefined;
}

/** Takes the first bytes of a source, or all of them if it has no more. */
export async function startOf(
  { chunks, length }: Source,
  bytes: number,
): Promise<{ start: Buffer; rest: Source }> {
  const unread = chunks[Symbol.asyncIterator]();
  const first: Uint8Array[] = [];
  for (let taken = 0; taken < bytes; ) {
    const { value: chunk, done } = await unread.next();
    if (done) break;
    first.push(chunk);
    taken += chunk.length;
  }
  const taken = Buffer.concat(first);
  const start = taken.subarray(0, bytes);
  const rest = ledBy(taken.subarray(bytes), { [Symbol.asyncIterator]: () => unread });
  return { start, rest: { chunks: rest, length: length && length - start.length } };
}

export async function* ledBy(start: Uint8Array, rest: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  if (start.length > 0) yield start;
  yield* rest;
}
