/**
 * Writes a Cap'n Proto message of one segment: https://capnproto.org/encoding.html
 * A library would build all of it in memory. Here a module's bytes go from their file to the reader.
 */
import { createReadStream } from "node:fs";

const WORD = 8;
const [STRUCT, LIST] = [0, 1];
const [OF_BYTES, OF_POINTERS, OF_STRUCTS] = [2, 6, 7];

/** A struct with one word of data. A reader takes the fields past its last pointer for unset, so these may be left out. */
export interface Struct {
  /** The first 32 bits of the data, where unions have their tags. */
  bits?: number;
  pointers: Value[];
}

/** Text and data differ only in that text ends with a zero byte. */
export interface File {
  path: string;
  bytes: number;
  isText: boolean;
}

export type Value = Struct | File | string | Uint8Array | string[] | Struct[] | undefined;

/** A pointer that is yet to be filled in: the part that holds it, and its place there and in the segment. */
type Slot = { part: Buffer; at: number; word: number };

export async function* serialize(root: Struct): AsyncGenerator<Uint8Array> {
  const segment = new Segment(root);
  const header = Buffer.alloc(WORD);
  header.writeUInt32LE(segment.words, 4);
  yield Buffer.concat([header, ...segment.parts]);
  for (const file of segment.files) {
    yield* createReadStream(file.path);
    yield Buffer.alloc(WORD * wordsFor(lengthOf(file)) - file.bytes);
  }
}

/** Files come last, so that all else is one piece. */
class Segment {
  readonly parts: Buffer[] = [];
  readonly files: File[] = [];
  readonly #fileSlots: [Slot, File][] = [];
  words = 0;

  constructor(root: Struct) {
    this.#put(this.#allocate(1), root);
    for (const [slot, file] of this.#fileSlots) {
      point(slot, this.words, LIST, OF_BYTES + 8 * lengthOf(file));
      this.words += wordsFor(lengthOf(file));
      this.files.push(file);
    }
  }

  #put(slot: Slot, value: Value): void {
    if (value === undefined) return;
    if (typeof value === "string") this.#putBytes(slot, Buffer.from(`${value}\0`));
    else if (value instanceof Uint8Array) this.#putBytes(slot, value);
    else if (Array.isArray(value)) {
      if (value.every((it) => typeof it === "string")) this.#putTexts(slot, value);
      else this.#putStructs(slot, value);
    } else if ("path" in value) this.#fileSlots.push([slot, value]);
    else {
      point(slot, this.words, STRUCT, sizeOf(value.pointers.length));
      this.#fill(this.#allocate(1 + value.pointers.length), value);
    }
  }

  #putBytes(slot: Slot, bytes: Uint8Array): void {
    point(slot, this.words, LIST, OF_BYTES + 8 * bytes.length);
    this.#allocate(wordsFor(bytes.length)).part.set(bytes);
  }

  /** An empty list of this kind reads as an empty list of any. */
  #putTexts(slot: Slot, texts: string[]): void {
    point(slot, this.words, LIST, OF_POINTERS + 8 * texts.length);
    const first = this.#allocate(texts.length);
    for (const [i, text] of texts.entries()) this.#put(after(first, i), text);
  }

  /** They all get the size of the largest, which a tag before them gives, with their number. */
  #putStructs(slot: Slot, structs: Struct[]): void {
    const pointers = Math.max(...structs.map((it) => it.pointers.length));
    const words = structs.length * (1 + pointers);
    point(slot, this.words, LIST, OF_STRUCTS + 8 * words);
    const tag = this.#allocate(1 + words);
    point(tag, tag.word + 1 + structs.length, STRUCT, sizeOf(pointers));
    for (const [i, struct] of structs.entries()) this.#fill(after(tag, 1 + i * (1 + pointers)), struct);
  }

  #fill(start: Slot, { bits = 0, pointers }: Struct): void {
    start.part.writeUInt32LE(bits, start.at);
    for (const [i, value] of pointers.entries()) this.#put(after(start, 1 + i), value);
  }

  #allocate(words: number): Slot {
    const start = { part: Buffer.alloc(WORD * words), at: 0, word: this.words };
    this.parts.push(start.part);
    this.words += words;
    return start;
  }
}

function point({ part, at, word }: Slot, toWord: number, kind: number, size: number): void {
  part.writeUInt32LE(4 * (toWord - word - 1) + kind, at);
  part.writeUInt32LE(size, at + 4);
}

function after({ part, at, word }: Slot, words: number): Slot {
  return { part, at: at + WORD * words, word: word + words };
}

function sizeOf(pointers: number): number {
  return 1 + (pointers << 16);
}

function lengthOf({ bytes, isText }: File): number {
  return bytes + Number(isText);
}

function wordsFor(bytes: number): number {
  return Math.ceil(bytes / WORD);
}
