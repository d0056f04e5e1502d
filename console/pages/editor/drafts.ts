/** What has been typed and not saved, and how it lies over what the server has. */
import type { WorkspaceFile } from "../../documents.ts";

interface Draft {
  /** Null deletes the file. */
  content: string | null;
  /** The digest of what the typing began from. The server takes the draft only while it still has that. */
  replaces: string | null;
}

export type Drafts = ReadonlyMap<string, Draft>;

export interface OpenFile {
  path: string;
  content: string | null;
  stored: WorkspaceFile | undefined;
  isUnsaved: boolean;
  /** Someone else has saved it since the typing began. */
  isStale: boolean;
}

export function filesOf(stored: WorkspaceFile[], drafts: Drafts): OpenFile[] {
  const byPath = new Map(stored.map((file) => [file.path, file]));
  return [...new Set([...byPath.keys(), ...drafts.keys()])].sort().map((path) => {
    const [file, draft] = [byPath.get(path), drafts.get(path)];
    const saved = file?.content ?? null;
    const isUnsaved = draft !== undefined && draft.content !== saved;
    const isStale = isUnsaved && draft.replaces !== (file?.digest ?? null);
    return { path, content: draft ? draft.content : saved, stored: file, isUnsaved, isStale };
  });
}

/** With `overrides` the draft now stands on what is stored, whoever saved that. */
export function typed(
  drafts: Drafts,
  { path, stored, isUnsaved }: Pick<OpenFile, "path" | "stored" | "isUnsaved">,
  content: string | null,
  overrides = false,
): Drafts {
  const next = new Map(drafts);
  const earlier = isUnsaved && !overrides ? drafts.get(path) : undefined;
  if (content === (stored?.content ?? null)) next.delete(path);
  else next.set(path, { content, replaces: earlier ? earlier.replaces : (stored?.digest ?? null) });
  return next;
}

/** What was typed while `sent` was on its way stays, and now stands on what was saved. */
export function afterSaving(drafts: Drafts, sent: Drafts, stored: WorkspaceFile[]): Drafts {
  const next = new Map(drafts);
  for (const [path, { content }] of sent) {
    const draft = drafts.get(path);
    if (!draft || draft.content === content) next.delete(path);
    else next.set(path, { ...draft, replaces: stored.find((it) => it.path === path)?.digest ?? null });
  }
  return next;
}
