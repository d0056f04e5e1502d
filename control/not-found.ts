import { LoamsError } from "../model/errors.ts";

export function noSuchProject(name: string): LoamsError {
  return new LoamsError(
    "NOT_FOUND",
    `There is no project "${name}"; \`loams projects\` lists those you can see`,
  );
}

export function noSuchDeployment(project: string, id: string): LoamsError {
  return new LoamsError(
    "NOT_FOUND",
    `${project} has no deployment ${JSON.stringify(id)}; \`loams deployments\` lists them`,
  );
}
