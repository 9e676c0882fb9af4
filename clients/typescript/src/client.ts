/** A client's life: its options, its guards and its exit. */

import { resolve } from "node:path";
import { Feed } from "./feed.js";
import { makeGuard, type Guard } from "./guard.js";
import { Connection } from "./http.js";
import { Log, type Logger } from "./log.js";
import { makePanel, type Panel } from "./panel.js";
import type { Stats } from "./queue.js";
import { cachePath, load, mapValues } from "./served.js";
import { direction, finite, isObject, membersOf, Name, optional } from "./values.js";
import { plain, positive, printable, refuseUnknown, type Flag } from "./values.js";
import { Worker } from "./worker.js";

const DEFAULT_URL = "http://127.0.0.1:8000";

export interface ClientOptions {
  /** By default GUARDCAL_URL, else http://127.0.0.1:8000. */
  url?: string | undefined;
  /** By default GUARDCAL_API_KEY. It needs the `read` and `write` scopes. */
  apiKey?: string | undefined;
  /** Where thresholds are kept across restarts. */
  cacheDir?: string | undefined;
  /** About how often thresholds are refreshed. By default 5. */
  refreshSeconds?: number;
  /** The limit on a request, a flush, and the flush at exit. By default 5. */
  timeoutSeconds?: number;
  /** How many scores may wait to be posted. By default 100,000. */
  maxQueue?: number;
  /** Told of each problem once. By default warnings go to the console. */
  logger?: Logger;
}

interface FeedOptions {
  /** The share of scores to post, chosen at random. All are compared. By default 1. */
  sampleRate?: number;
  /** What decisions say until the service has given the mode. By default true. */
  enforced?: boolean;
}

export interface GuardOptions extends FeedOptions {
  /** The model and its version. By default "default". */
  detector?: string;
  /** The threshold while the service has given none. Null flags nothing. */
  fallback: number | null;
  /** The risky side. Left out, it is the policy's, and "above" until that is known. */
  flag?: Flag;
}

export interface PanelOptions<Member extends string = string> extends FeedOptions {
  /**
   * The members, each with its threshold while the service has given none.
   * Null flags nothing, and takes the members from the first check.
   */
  fallback: Readonly<Record<Member, number | null>> | null;
  /** One side for all members, or a side for some. */
  flag?: Flag | Readonly<Record<string, Flag>>;
}

const CLIENT_OPTIONS = "url apiKey cacheDir refreshSeconds timeoutSeconds maxQueue logger".split(" ");
const PANEL_OPTIONS = ["fallback", "flag", "sampleRate", "enforced"];

/** Each open client, and how many scores it had been given at its last flush before exit. */
const openClients = new Map<Client, number>();

/** A process's link to the service. Make one, and keep it. It does not keep Node running. */
export class Client {
  private readonly worker: Worker;
  private readonly names = new Map<string, Name>();
  private readonly cacheDir: string | undefined;
  private readonly timeoutSeconds: number;

  constructor(options: ClientOptions = {}) {
    refuseUnknown(options, CLIENT_OPTIONS);
    const url = (options.url || process.env["GUARDCAL_URL"] || DEFAULT_URL).trim();
    const apiKey = (options.apiKey ?? process.env["GUARDCAL_API_KEY"] ?? "").trim();
    this.cacheDir = options.cacheDir ? resolve(options.cacheDir) : undefined;
    this.timeoutSeconds = positive(options.timeoutSeconds ?? 5, "timeoutSeconds");
    const log = new Log(options.logger ?? { warn: (message) => console.warn(message) });
    this.worker = new Worker(new Connection(url, apiKey, this.timeoutSeconds), log, {
      cacheDir: this.cacheDir,
      refreshSeconds: positive(options.refreshSeconds ?? 5, "refreshSeconds"),
      maxQueue: positive(options.maxQueue ?? 100_000, "maxQueue"),
    });
    openClients.set(this, 0);
  }

  /** A guard for one stream. Returns at once; its threshold is fetched in the background. */
  guard(source: string, options: GuardOptions): Guard {
    refuseUnknown(options, ["detector", ...PANEL_OPTIONS]);
    const detector = printable(options.detector ?? "default", "detector");
    const name = new Name(plain(source, "source"), detector, "detector");
    const fallback = optional(options.fallback, "fallback");
    const flag = options.flag === undefined ? undefined : direction(options.flag);
    return makeGuard(this.feed(name, options), fallback, flag);
  }

  /** A guard for detectors that share one budget, as the service's panel `name` lists them. */
  panel<Member extends string = string>(
    source: string,
    name: string,
    options: PanelOptions<Member>,
  ): Panel<Member> {
    refuseUnknown(options, PANEL_OPTIONS);
    const { fallback, flag = {} } = options;
    const members = fallback === null ? null : membersOf(fallback, "fallback");
    const thresholds = fallback && mapValues(fallback, (value) => optional(value, "fallback"));
    const sides = isObject(flag) ? mapValues(flag, direction) : direction(flag);
    if (members && isObject(flag) && Object.keys(flag).some((key) => !members.includes(key))) {
      throw new RangeError("flag must name only members in fallback");
    }
    const feed = this.feed(new Name(plain(source, "source"), plain(name, "name"), "panel"), options);
    return makePanel(feed, thresholds, sides) as Panel<Member>;
  }

  /**
   * Post what is queued, then fetch thresholds that cover it, in at most `timeoutSeconds`.
   * Gives whether all of that was done, with nothing dropped. What is left is retried later.
   * Where a process is frozen between requests, await this before each one ends.
   */
  flush(timeoutSeconds = this.timeoutSeconds): Promise<boolean> {
    return this.worker.flush(finite(timeoutSeconds, "timeoutSeconds"));
  }

  /** Flush and stop. Guards still answer afterwards, with the thresholds that they have. */
  async close(timeoutSeconds?: number): Promise<void> {
    if (!openClients.has(this)) return;
    this.worker.closing = true;
    await this.flush(timeoutSeconds);
    openClients.delete(this);
    this.worker.stop();
    this.warnOfUnconfirmed("Closed");
  }

  stats(): Stats {
    return this.worker.queue.stats();
  }

  private feed(wanted: Name, { sampleRate, enforced }: FeedOptions): Feed {
    const known = this.names.get(wanted.key());
    const feed = new Feed(this.worker, known ?? wanted, sampleRate, enforced);
    if (!known) {
      this.names.set(wanted.key(), wanted);
      if (this.cacheDir) this.loadCache(this.cacheDir, wanted);
      this.worker.follow(wanted);
    }
    return feed;
  }

  private loadCache(directory: string, name: Name): void {
    try {
      this.worker.heard.set(name, load(directory, name));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return;
      const path = cachePath(directory, name);
      this.worker.log.problem(path, `Ignoring ${path} (${error}). ${name} starts on its fallback.`);
    }
  }

  private warnOfUnconfirmed(when: string): void {
    const { queued } = this.stats();
    if (!queued) return;
    this.worker.log.problem(when, `${when} with ${queued} scores not confirmed by the service.`);
  }

  static {
    // A flush, not a close: another listener may give the program more to do. Node asks again
    // after each one, so only new scores earn another.
    process.on("beforeExit", () => {
      for (const [client, flushedAt] of openClients) {
        const { queued, sent, dropped } = client.stats();
        if (!queued || queued + sent + dropped === flushedAt) continue;
        openClients.set(client, queued + sent + dropped);
        client.worker.closing = true;
        void client.flush().then(() => {
          client.worker.closing = false;
          client.warnOfUnconfirmed("Exiting");
        });
      }
    });
  }
}
