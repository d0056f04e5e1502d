import { join, relative } from "node:path";

/** The folders of this process's own cgroups. */
export interface CgroupLayout {
  /** In the v2 hierarchy, which counts CPU even when it has no controllers. */
  unified: string | undefined;
  /** In the v1 memory hierarchy, on a machine that still has one. */
  legacyMemory: string | undefined;
  legacyPids: string | undefined;
}

/** From the text of `/proc/self/cgroup` and `/proc/self/mountinfo`. */
export function cgroupLayout(memberships: string, mountInfo: string): CgroupLayout {
  const find = (type: string, controller: string): string | undefined => {
    const own = [...memberships.matchAll(/^\d+:([^:]*):(.*)$/gm)].find(([, controllers = ""]) =>
      controllers.split(",").includes(controller),
    )?.[2];
    if (own === undefined) return undefined;
    for (const line of mountInfo.split("\n")) {
      const [mount = "", filesystem = ""] = line.split(" - ");
      const [, , , root = "", point = ""] = mount.split(" ");
      const [itsType, , options = ""] = filesystem.split(" ");
      if (itsType !== type || (controller !== "" && !options.split(",").includes(controller))) continue;
      // A container may have only a part of the hierarchy mounted.
      const below = relative(root, own);
      if (!below.startsWith("..")) return join(point, below);
    }
    return undefined;
  };
  return {
    unified: find("cgroup2", ""),
    legacyMemory: find("cgroup", "memory"),
    legacyPids: find("cgroup", "pids"),
  };
}
