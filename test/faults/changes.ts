/** Writes through the control API. Each gives a new value to a setting that the functions' answers show. */
import { runWarm } from "../support/loams.ts";
import { folderOf, PROJECT } from "./targets.ts";

export class Changes {
  #world;
  #versions = 0;
  #secrets = 0;
  /** By the id of each deployment that was acknowledged. */
  #versionOf = new Map();

  constructor(world) {
    this.#world = world;
  }

  async deploy(project = PROJECT) {
    const { targets, witness } = this.#world;
    const version = ++this.#versions;
    const folder = folderOf(project, targets, witness.host, version);
    const outcome = await this.#note(`${project}/development`, version, () => this.#cli("deploy", folder));
    if (outcome.id) this.#versionOf.set(outcome.id, version);
    return outcome;
  }

  /** A deploy that was cut off may have been made, so it asks what there is to release. */
  async release() {
    const { load, targets } = this.#world;
    const { version } = await load.succeed(targets.find((it) => it.environment === "development"));
    return this.#note(`${PROJECT}/production`, version, () => this.#cli("release", "--project", PROJECT));
  }

  async rollback() {
    const kept = (await this.#world.api("GET", `/v1/projects/${PROJECT}/deployments`)).json;
    const known = kept.filter((it) => this.#versionOf.has(it.id));
    const { id } = known.findLast((it) => !it.active_in.includes("production")) ?? known[0];
    const rollBack = () => this.#cli("rollback", "--project", PROJECT, "--to", id);
    return this.#note(`${PROJECT}/production`, this.#versionOf.get(id), rollBack);
  }

  setSecret(environment = "production") {
    const value = `secret-${++this.#secrets}`;
    return this.#note(`${environment} secret`, value, async () => {
      const path = `/v1/projects/${PROJECT}/secrets/KEY?environment=${environment}`;
      const { status, text } = await this.#world.api("POST", path, { value });
      return status === 200 ? {} : { failure: text };
    });
  }

  async #cli(...words) {
    const { address, token } = this.#world.gateway;
    const env = { LOAMS_URL: address.admin_url, LOAMS_TOKEN: token };
    const { status, stdout, stderr } = await runWarm([...words, "--json"], { env });
    return status === 0 ? { id: JSON.parse(stdout).id } : { failure: stderr.slice(stderr.indexOf("error:")) };
  }

  async #note(setting, value, make) {
    const change = { setting, value, beganAt: Date.now() };
    this.#world.history.changes.push(change);
    return Object.assign(change, await make(), { endedAt: Date.now() });
  }
}
