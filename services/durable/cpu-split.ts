/**
 * Divides a replay's CPU among its steps. The counter is read when a step begins and when it ends, and what it has
 * gone up by is shared evenly by the innermost steps that were open. With none open, it is the task's own.
 */
export class CpuSplit {
  readonly #task: string;
  readonly #usec = new Map<string, number>();
  readonly #open = new Map<string, { parent: string; children: number }>();
  /** With what `#perStep` was when each became one. */
  readonly #innermost = new Map<string, number>();
  /** What a step would have been given, had it been innermost from the start. */
  #perStep = 0;
  #readUsec = 0;

  constructor(task: string) {
    this.#task = task;
    this.#open.set(task, { parent: task, children: 0 });
    this.#innermost.set(task, 0);
  }

  read(usec: number): void {
    if (usec <= this.#readUsec) return;
    this.#perStep += (usec - this.#readUsec) / this.#innermost.size;
    this.#readUsec = usec;
  }

  open(id: string, parentId = this.#task): void {
    if (this.#open.has(id)) return;
    const parent = this.#open.has(parentId) ? parentId : this.#task;
    this.#open.set(id, { parent, children: 0 });
    this.#innermost.set(id, this.#perStep);
    this.#count(parent, 1);
  }

  close(id: string): void {
    const step = this.#open.get(id);
    if (!step || id === this.#task) return;
    this.#pay(id);
    this.#open.delete(id);
    this.#count(step.parent, -1);
    if (this.#innermost.size === 0) this.#innermost.set(this.#task, this.#perStep);
  }

  /** In whole microseconds that add up to what was metered. */
  finish(meteredUsec: number): Map<string, number> {
    const scale = Math.min(1, meteredUsec / (this.#readUsec || 1));
    this.read(meteredUsec);
    for (const id of [...this.#innermost.keys()]) this.#pay(id);
    this.#usec.delete(this.#task);
    const steps = new Map([...this.#usec].map(([id, usec]) => [id, Math.floor(usec * scale)]));
    return steps.set(
      this.#task,
      steps.values().reduce((left, usec) => left - usec, meteredUsec),
    );
  }

  #count(id: string, change: 1 | -1): void {
    const step = this.#open.get(id);
    if (!step) return;
    step.children += change;
    if (step.children > 0) this.#pay(id);
    else if (!this.#innermost.has(id)) this.#innermost.set(id, this.#perStep);
  }

  #pay(id: string): void {
    const since = this.#innermost.get(id) ?? this.#perStep;
    this.#innermost.delete(id);
    this.#usec.set(id, (this.#usec.get(id) ?? 0) + this.#perStep - since);
  }
}
