import type { Environment } from "../../model/names.ts";

/** The empty tenant stands for none. */
export interface CollectionTables {
  records: {
    project: string;
    environment: Environment;
    collection: string;
    tenant: string;
    id: string;
    revision: number;
    schema_version: string;
    created_at: string;
    updated_at: string;
    /** What it was charged. Its keys are charged apart. */
    bytes: number;
    data: string;
  };
  /** Writes keep an index up from when it has a row, and queries use it once it is ready. */
  record_indexes: {
    id: string;
    project: string;
    environment: Environment;
    collection: string;
    fields: string;
    is_ready: number;
    dropped_at: number | null;
  };
  /** A row for each record in each index. Tenants' indexes are rows and not DDL, so they cost no other tenant. */
  record_keys: {
    project: string;
    index_id: string;
    tenant: string;
    key: Uint8Array;
    id: string;
    /** The record's, so that a scan knows what it will read. */
    bytes: number;
  };
}

export interface CollectionSpace {
  org: string;
  project: string;
  environment: Environment;
  collection: string;
  tenant: string;
}
