/** A store other than the built-in one, as one org has it. Its calls have deadlines, and reject with a `LoamsError`. */
interface OutsideStore {
  /** Nothing, if it has no such key. */
  read(key: string): Promise<string | undefined>;
  has(key: string): Promise<boolean>;
  /** What the store knows a key by that a user gave. By default, that key. */
  fullKeyOf?(key: string): string;
  /** If values can be put into it from here. */
  writer?: {
    put(key: string, value: string): Promise<void>;
    remove(key: string): Promise<void>;
  };
}

/** Rejects with a `LoamsError` if the org has no store of that name. */
export type StoreOf = (org: string, name: string) => Promise<OutsideStore>;
