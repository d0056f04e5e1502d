/** How an `http-port` app is started, wherever it runs. */
import { z } from "zod";
import { table } from "./problems.ts";

/** The file of an app's artifact that holds its files. It is an OCI layer as it stands. */
export const TREE_FILE = "tree.tar.gz";

/** The one folder at the top of a tree. In a sandbox and in an image it is `/app`. */
export const TREE_ROOT = "app";

/** Starts a Node entry, and serves an app that is only exported. It lies among the bootstrap's files. */
export const APP_MAIN = "_app-main.mjs";

/** A path within a tree's root, which is itself the empty path. */
export const TreePath = z
  .string()
  .max(1024)
  .refine(
    (path) => path === "" || path.split("/").every((part) => !/^\.{0,2}$|\0/.test(part)),
    "must be a relative path that stays inside the app",
  );

export const Command = z
  .array(
    z
      .string()
      .max(8192)
      .refine((text) => !text.includes("\0"), "must not hold a NUL character"),
    'must be a list of words, such as ["python3", "app.py"]',
  )
  .max(256, "must have at most 256 words")
  .refine(([program]) => Boolean(program), "must start with a program");

export const PinnedImage = z
  .string()
  .max(512)
  .regex(
    /^[a-z0-9][a-z0-9._:/-]*(?::\w[\w.-]{0,127})?@sha256:[0-9a-f]{64}$/,
    'must name an image by its digest, as in "registry.example/app@sha256:…"; `crane digest --full-ref IMAGE` prints that',
  );

export const AppProtocol = z.enum(["http1", "h2c"]);
export type AppProtocol = z.infer<typeof AppProtocol>;

const Start = z.union([
  table({
    cwd: TreePath,
    /** From `cwd`. */
    entry: z.string().max(1024),
    /** Whether the app's own sources mention `listen`, so that it is worth waiting for. */
    listens: z.boolean(),
  }),
  table({ cwd: TreePath, command: Command }),
]);
export type Start = z.infer<typeof Start>;

/** With `start` the artifact has a tree. With `image` too, Knative runs the image and the other runners the tree. */
export const App = table({ protocol: AppProtocol, start: Start.optional(), image: PinnedImage.optional() });
export type App = z.infer<typeof App>;

export interface Surroundings {
  /** The words that run Node, with its flags. */
  node: readonly string[];
  bootstrapFolder: string;
  port: number;
}

/** To be run in `cwd`. No shell reads a command, so `$PORT` in it is filled in here. */
export function commandOf(start: Start, { node, bootstrapFolder, port }: Surroundings): string[] {
  if ("command" in start)
    return start.command.map((word) => word.replace(/\$(?:PORT\b|\{PORT\})/g, String(port)));
  const main = `${bootstrapFolder}/${APP_MAIN}`;
  return [...node, "--enable-source-maps", main, start.listens ? "listens" : "exports", start.entry];
}

/** What an app finds in its environment unless its `vars` say otherwise. */
export const APP_ENV = {
  HOME: "/tmp",
  LANG: "C.UTF-8",
  NODE_ENV: "production",
  PYTHONUNBUFFERED: "1",
} as const;
