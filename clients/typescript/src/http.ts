/** Requests to the service. Every way that one can fail becomes a RequestError here. */

import * as http from "node:http";
import * as https from "node:https";
import { isObject, monotonic } from "./values.js";

const MAX_REPLY_BYTES = 32 * 2 ** 20;
const MAX_RETRY_AFTER_SECONDS = 300;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** For `setTimeout`, which would fire at once on a delay too long for it. */
export const milliseconds = (seconds: number): number =>
  Math.max(0, Math.min(seconds * 1000, MAX_TIMER_MS));

export class RequestError extends Error {
  /** Whether no connection was made, so that the service cannot have seen the request. */
  unsent = false;

  constructor(
    message: string,
    /** 0 when there was no answer, and 200 when the answer made no sense. */
    readonly status = 0,
    readonly retryAfter = 0,
  ) {
    super(message);
  }

  get transient(): boolean {
    return [0, 408, 429].includes(this.status) || this.status >= 500;
  }
}

/** For a `catch` that expects only a failed request. */
export function asRequestError(error: unknown): RequestError {
  if (error instanceof RequestError) return error;
  throw error;
}

export interface Reply {
  status: number;
  etag: string | undefined;
  document: unknown;
  retryAfter: number;
}

/** It follows no redirect, so the key goes to one address only. Nothing here keeps Node running. */
export class Connection {
  /** Add to a monotonic time to get the service's time; ours, until it has answered. */
  clockOffset = Date.now() / 1000 - monotonic();
  private readonly base: string;
  private readonly transport: typeof http | typeof https;
  private readonly agent: http.Agent;
  readonly #headers: Record<string, string>; // Private at run time, so that no log shows the key.

  constructor(
    private readonly url: string,
    apiKey: string,
    private readonly timeoutSeconds: number,
  ) {
    if (url.includes("@")) {
      throw new RangeError("The guardcal URL must not hold credentials; pass apiKey instead.");
    }
    if (!/^https?:\/\/[^\s?#]+$/i.test(url) || !URL.canParse(url)) {
      throw new RangeError(`The guardcal URL must look like http://host:8000; got "${url}"`);
    }
    if (/[^ -~]/.test(apiKey)) {
      throw new RangeError("The guardcal API key holds characters that no key has.");
    }
    this.base = new URL(url).href.replace(/\/+$/, "");
    this.transport = this.base.startsWith("https") ? https : http;
    this.agent = new this.transport.Agent({ keepAlive: true });
    this.#headers = { Accept: "application/json", "User-Agent": "guardcal-client-node" };
    if (apiKey) this.#headers["Authorization"] = `Bearer ${apiKey}`;
  }

  /** Hang up. The next request connects again. */
  close(): void {
    this.agent.destroy();
  }

  async request(
    path: string,
    query: Record<string, string>,
    headers: Record<string, string>,
    body?: string,
  ): Promise<Reply> {
    const target = new URL(this.base + path);
    target.search = String(new URLSearchParams(query));
    const [response, document] = await this.exchange(target, headers, body);
    const date = Date.parse(response.headers.date ?? "");
    if (date) this.clockOffset = date / 1000 - monotonic();
    const status = response.statusCode ?? 0;
    const retryAfter = this.secondsUntil(response.headers["retry-after"] ?? "");
    if (status === 200 || status === 304) {
      return { status, etag: response.headers.etag, document, retryAfter };
    }
    throw this.refusal(status, document, retryAfter);
  }

  refusal(status: number, problem: unknown, retryAfter: number): RequestError {
    const detail = isObject(problem) ? problem["detail"] : undefined;
    const said = typeof detail === "string" ? `: ${JSON.stringify(detail.slice(0, 500))}` : "";
    const message = `${this.url} answered ${status}${said}.${advice(status, said)}`;
    return new RequestError(message, status, retryAfter);
  }

  notUnderstood(): RequestError {
    const message = `The answer from ${this.url} is not guardcal's. Check the URL (GUARDCAL_URL).`;
    return new RequestError(message, 200);
  }

  private async exchange(
    target: URL,
    headers: Record<string, string>,
    body: string | undefined,
  ): Promise<[http.IncomingMessage, unknown]> {
    const request = this.transport.request(target, {
      method: body === undefined ? "GET" : "POST",
      headers: { ...this.#headers, ...headers },
      agent: this.agent,
    });
    let connected = false;
    request.on("socket", (socket) => {
      connected = !socket.connecting;
      if (!connected) socket.once("connect", () => (connected = true));
      socket.unref();
    });
    // One limit for the whole request, since a limit on silence would never end a trickle.
    const timer = setTimeout(
      () => request.destroy(new Error("timed out")),
      milliseconds(this.timeoutSeconds),
    ).unref();
    try {
      return await new Promise((resolve, reject) => {
        request.on("error", reject);
        request.on("response", (response) => {
          read(response).then((document) => resolve([response, document]), reject);
        });
        request.end(body);
      });
    } catch (cause) {
      request.destroy();
      const { message, code } = cause as NodeJS.ErrnoException;
      const error = new RequestError(
        `No usable answer from ${this.url} (${JSON.stringify(message || code)}). ` +
          "Check that it is running, and the URL (GUARDCAL_URL).",
      );
      error.unsent = !connected;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  private secondsUntil(retryAfter: string): number {
    const seconds = /^\d+$/.test(retryAfter)
      ? Number(retryAfter)
      : Date.parse(retryAfter) / 1000 - this.clockOffset - monotonic();
    return seconds > 0 ? Math.min(seconds, MAX_RETRY_AFTER_SECONDS) : 0;
  }
}

/** The body as JSON, or undefined if it is not. */
async function read(response: http.IncomingMessage): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_REPLY_BYTES) throw new Error(`the answer is over ${MAX_REPLY_BYTES} bytes`);
  }
  try {
    return JSON.parse(Buffer.concat(chunks).toString());
  } catch {
    return undefined;
  }
}

function advice(status: number, detail: string): string {
  if (status === 401 || status === 403) {
    return " Check the API key (GUARDCAL_API_KEY), its scopes and its sources.";
  }
  if (status < 400) return " Redirects are not followed; check the URL (GUARDCAL_URL).";
  if (status === 404 && /panel/i.test(detail)) {
    return " Check the URL (GUARDCAL_URL), and that the service has this panel.";
  }
  if (status === 404 || status === 405) return " Check the URL (GUARDCAL_URL); it ends before /v1.";
  return "";
}
