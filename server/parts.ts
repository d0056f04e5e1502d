/** All that a server has started. It is stopped in the reverse order. */
export class Parts extends AsyncDisposableStack {
  keep<Part extends { close(): void | Promise<void> }>(part: Part): Part {
    return this.adopt(part, (it) => it.close());
  }
}
