import { addAbortListener, once, setMaxListeners } from "node:events";
import { type ClientHttp2Session, type ClientHttp2Stream, connect, constants } from "node:http2";
import { systemCodeOf } from "../../model/errors.ts";
import { headerValue, pairsOf } from "../../model/headers.ts";
import { LIMITS, MIB } from "../../model/limits.ts";
import { RunnerError } from "../runner.ts";
import { type Address, dial } from "./sockets.ts";
import type { Flow, Outgoing, Receiver } from "./transfer.ts";

/** What HTTP/2 asks every server to allow. More would wait unseen behind long streams. */
const MOST_STREAMS = 100;
const IDLE_MS = 30_000;

const OPTIONS = {
  settings: { enablePush: false, maxHeaderListSize: LIMITS.headerBytes, initialWindowSize: MIB / 4 },
  maxHeaderListPairs: 2000,
  maxSessionMemory: 64,
  strictSingleValueFields: false,
};

interface Lane {
  opening: Promise<ClientHttp2Session>;
  streams: number;
  idleTimer?: NodeJS.Timeout;
}

/** The HTTP/2 connections to one address. */
export class Sessions {
  readonly #address: Address;
  readonly #lanes = new Set<Lane>();
  readonly #closing = new AbortController();

  constructor(address: Address) {
    this.#address = address;
    setMaxListeners(0, this.#closing.signal);
  }

  send(request: Outgoing, receiver: Receiver): void {
    const lane = this.#lanes.values().find((it) => it.streams < MOST_STREAMS) ?? this.#open();
    clearTimeout(lane.idleTimer);
    lane.streams += 1;
    lane.opening
      .then((session) => transfer(session, request, receiver))
      .catch((error: Error) => receiver.onResponseError(undefined, error))
      .finally(() => {
        if (--lane.streams === 0) lane.idleTimer = setTimeout(() => this.#retire(lane), IDLE_MS).unref();
      });
  }

  close(): void {
    this.#closing.abort();
  }

  #open(): Lane {
    const leave = (): void => void this.#lanes.delete(lane);
    const opening = dial(this.#address, "h2").then(async (socket) => {
      const session = connect("http://instance", {
        createConnection: () => socket,
        ...OPTIONS,
      });
      const closed = addAbortListener(this.#closing.signal, () => session.destroy());
      session.on("error", () => {}).once("goaway", leave);
      session.once("close", () => {
        leave();
        closed[Symbol.dispose]();
      });
      // A server that speaks no HTTP/2 is found out before any call has been sent to it.
      await Promise.race([once(session, "remoteSettings"), once(session, "close")]).catch((error) => {
        if (systemCodeOf(error) !== "ERR_HTTP2_ERROR") throw error;
        throw new RunnerError("Unsupported", "The function's port does not speak HTTP/2", { started: false });
      });
      session.setLocalWindowSize(4 * MIB);
      return session;
    });
    opening.catch(leave);
    const lane: Lane = { opening, streams: 0 };
    this.#lanes.add(lane);
    return lane;
  }

  #retire(lane: Lane): void {
    this.#lanes.delete(lane);
    lane.opening.then((session) => session.close()).catch(() => {});
  }
}

/** Resolves when the stream has closed. */
async function transfer(session: ClientHttp2Session, request: Outgoing, receiver: Receiver): Promise<void> {
  const { method, path, headers, body } = request;
  const cut = new AbortController();
  const scheme = session.encrypted ? "https" : "http";
  const lines = [
    ":method",
    method,
    ":scheme",
    scheme,
    ":authority",
    headerValue(headers, "host") ?? "",
    ":path",
    path,
  ];
  lines.push(
    ...pairsOf(headers)
      .filter(([name]) => name.toLowerCase() !== "host")
      .flat(),
    "te",
    "trailers",
  );

  let stream: ClientHttp2Stream | undefined;
  const flow: Flow = {
    abort: () => cut.abort(),
    pause: () => stream?.pause(),
    resume: () => stream?.resume(),
  };
  receiver.onRequestStart(flow);
  cut.signal.throwIfAborted();
  const opened = session.request(lines, { endStream: body === null, signal: cut.signal });
  stream = opened;
  opened.once("response", (parsed, _flags, raw: string[]) => {
    flow.rawHeaders = pairsOf(raw)
      .filter(([name]) => !name.startsWith(":"))
      .flat();
    receiver.onResponseStart(flow, Number(parsed[":status"]));
  });
  opened.once("trailers", (_parsed, _flags, raw: string[]) => {
    flow.rawTrailers = raw;
  });
  opened.on("data", (chunk: Buffer) => receiver.onResponseData(flow, chunk));
  // Node also ends a stream that has been reset.
  opened.once("end", () => {
    if (opened.rstCode === constants.NGHTTP2_NO_ERROR && flow.rawHeaders) receiver.onResponseEnd(flow);
    if (!opened.writableFinished) cut.abort();
  });
  body?.pipe(opened);
  await new Promise((resolve) => opened.on("error", () => {}).once("close", resolve));
  receiver.onResponseError(flow, new Error("The stream was reset"));
}
