/**
 * Records that belong to one project, environment and caller tenant. With a `revision`, a change fails with
 * `CONFLICT` unless the record still has it.
 *
 * @example
 * const { records, cursor } = await ctx.collection<Ticket>("tickets").query({
 *   where: { status: "open", priority: { gte: 2 } },
 *   orderBy: ["-priority", "$createdAt"],
 * });
 */
export interface Collection<Data> {
  /** By default the id is a new one that sorts by time. One that is taken is a `CONFLICT`. */
  create(data: Data, options?: { id?: string }): Promise<StoredRecord<Data>>;
  get(id: string): Promise<StoredRecord<Data> | undefined>;
  /** Changes these fields and keeps the others. A field that is `undefined` is removed. */
  update(id: string, changes: Partial<Data>, options?: { revision?: number }): Promise<StoredRecord<Data>>;
  /** Resolves with whether there was such a record. */
  delete(id: string, options?: { revision?: number }): Promise<boolean>;
  /** The cursor is null on the last page. */
  query(query?: Query): Promise<{ records: StoredRecord<Data>[]; cursor: string | null }>;
  count(query?: Pick<Query, "where">): Promise<number>;
}

export interface StoredRecord<Data> {
  id: string;
  data: Data;
  /** Starts at 1, and grows with each change. */
  revision: number;
  /** Of the schema that it was last written under. */
  schemaVersion: string;
  createdAt: string;
  updatedAt: string;
}

interface Query {
  where?: Filter | undefined;
  /** Fields, each with "-" before it for descending. */
  orderBy?: readonly string[] | undefined;
  /** 100 by default, and 1,000 at most. */
  limit?: number | undefined;
  cursor?: string | null | undefined;
}

type Scalar = string | number | boolean | null;

/** All of its entries must hold. A field is a path in the data, `$id`, `$createdAt` or `$updatedAt`. */
export interface Filter {
  $or?: readonly Filter[];
  $and?: readonly Filter[];
  $not?: Filter;
  [field: string]: Scalar | Comparisons | Filter | readonly Filter[] | undefined;
}

type Comparisons = Partial<
  Record<"eq" | "ne" | "lt" | "lte" | "gt" | "gte" | "startsWith" | "contains", Scalar> &
    Record<"in" | "notIn", readonly Scalar[]>
>;
