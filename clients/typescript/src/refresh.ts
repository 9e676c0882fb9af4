/** Keep the thresholds in memory up to date, in as few requests as pays. */

import { isDeepStrictEqual } from "node:util";
import { asRequestError, type Connection } from "./http.js";
import type { Log } from "./log.js";
import { fieldsOf, parseServed, save, type Heard, type Served } from "./served.js";
import { monotonic, Name, type Kind } from "./values.js";

/** How many unwanted records are worth downloading to save one request. */
const RECORDS_PER_REQUEST = 20;
const MAX_PAGE = 10_000;
/** How often an unchanged threshold is saved again, so that its age is right after a restart. */
const RESAVE_SECONDS = 60;

const LISTINGS = { detector: "/v1/thresholds", panel: "/v1/panel-thresholds" };

interface Page {
  /** The query that gave it. */
  query: Record<string, string>;
  records: Map<string, Served>;
  complete: boolean;
  etag: string | undefined;
}

type Contents = Pick<Page, "records" | "complete">;

export class Refresher {
  /** The last answer for all the names of a kind, or for one name. */
  private readonly pages = new Map<Kind | Name, Page>();
  private readonly saved = new Map<Name, Heard>();

  constructor(
    private readonly connection: Connection,
    private readonly heard: Map<Name, Heard>,
    private readonly cacheDir: string | undefined,
    private readonly log: Log,
  ) {}

  /**
   * Yields after each name, since requests and cache files for many can take long.
   * A stream that the service does not list keeps its threshold, which goes on ageing.
   */
  async *refresh(names: Name[]): AsyncGenerator<void> {
    // Streams come first, so that a service with no panels still refreshes them.
    for (const kind of ["detector", "panel"] as const) {
      const alike = names.filter((name) => name.kind === kind);
      const shared = alike.length > 1 ? await this.list(kind, kind, alike) : undefined;
      for (const name of alike) {
        const page = shared?.complete ? shared : await this.fetchAlone(name);
        const served = page.records.get(name.key());
        if (served) await this.hear(name, { served, at: monotonic() });
        yield;
      }
    }
  }

  /**
   * A stream's own route is the service's fastest, but its 404 may mean a new stream or a wrong
   * URL. The list has no such doubt: it is empty for the one, and a 404 for the other.
   */
  private async fetchAlone(name: Name): Promise<Page> {
    if (this.heard.has(name)) {
      try {
        return await this.fetch(name, ...name.route("threshold"), (document) => ({
          records: new Map([[name.key(), parseServed(document, name.kind)]]),
          complete: true,
        }));
      } catch (error) {
        if (![403, 404].includes(asRequestError(error).status)) throw error;
      }
    }
    return this.list(name, name.kind, [name]);
  }

  /** The narrowest list of all of these, cut off where asking for each is cheaper. */
  private async list(slot: Kind | Name, kind: Kind, names: Name[]): Promise<Page> {
    const shared = Object.entries(names[0]?.fields() ?? {}).filter(([field, value]) =>
      names.every((name) => name.fields()[field] === value),
    );
    const limit = String(Math.min(RECORDS_PER_REQUEST * names.length, MAX_PAGE));
    const query = { ...Object.fromEntries(shared), limit };
    const known = this.known(slot, query);
    if (known && !known.complete) return known; // It is mostly other people's streams.
    return this.fetch(slot, LISTINGS[kind], query, (document) => parseList(document, kind));
  }

  private known(slot: Kind | Name, query: Record<string, string>): Page | undefined {
    const page = this.pages.get(slot);
    return isDeepStrictEqual(page?.query, query) ? page : undefined;
  }

  private async fetch(
    slot: Kind | Name,
    path: string,
    query: Record<string, string>,
    parse: (document: unknown) => Contents,
  ): Promise<Page> {
    const known = this.known(slot, query);
    const headers: Record<string, string> = known?.etag ? { "If-None-Match": known.etag } : {};
    const reply = await this.connection.request(path, query, headers);
    if (known?.etag && reply.status === 304) return known;
    try {
      const page = { ...parse(reply.document), query, etag: reply.etag };
      this.pages.set(slot, page);
      return page;
    } catch {
      throw this.connection.notUnderstood();
    }
  }

  private async hear(name: Name, heard: Heard): Promise<void> {
    this.heard.set(name, heard);
    if (!this.cacheDir) return;
    const saved = this.saved.get(name);
    const recent = saved && heard.at - saved.at < RESAVE_SECONDS;
    if (recent && isDeepStrictEqual(saved.served, heard.served)) return;
    try {
      await save(this.cacheDir, name, heard.served);
      this.saved.set(name, heard);
    } catch (error) {
      this.log.problem(
        "save",
        `Cannot save thresholds in ${this.cacheDir} (${error}). ` +
          "A restart during an outage would not have the latest ones.",
      );
    }
  }
}

function parseList(document: unknown, kind: Kind): Contents {
  const { thresholds, next_cursor: cursor } = fieldsOf(document);
  if (!Array.isArray(thresholds)) throw new TypeError("not a list of thresholds");
  const records = new Map<string, Served>();
  for (const record of thresholds.map(fieldsOf)) {
    const name = new Name(String(record["source"]), String(record[kind]), kind);
    records.set(name.key(), parseServed(record, kind));
  }
  return { records, complete: !cursor };
}
