/** Turn what a guardrail passes in into what the service accepts. */

import { createHash } from "node:crypto";
import { inspect } from "node:util";
import type { Log } from "./log.js";

const MAX_TEXT = 200;
const MAX_TAGS = 8;
const MAX_MEMBERS = 32;

const PLAIN = /^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$/;
// The service counts code points, and calls printable what Python does.
const PRINTABLE = new RegExp(`^(?:[^\\p{C}\\p{Z}]| ){1,${MAX_TEXT}}$`, "u");
const STORABLE = new RegExp(`^[^\\0\\p{Surrogate}]{1,${MAX_TEXT}}$`, "u");

/** The risky side of a threshold. */
export type Flag = "above" | "below";

type Label = string | number | bigint | boolean | null | undefined;

export interface Details {
  /** The request's id. The service counts a repeated one once. */
  id?: Label;
  /** Its user or conversation. */
  group?: Label;
  /** Up to 8 pairs to break rates down by. */
  tags?: Readonly<Record<string, Label>> | null | undefined;
}

export interface StorableDetails {
  id: string | undefined;
  group: string | undefined;
  tags: Record<string, string> | undefined;
}

/** The API's name for the field that holds a name's `scorer`. */
export type Kind = "detector" | "panel";

/** A stream or a panel of one source. A client has one object for each, so they can be keys. */
export class Name {
  constructor(
    readonly source: string,
    /** The detector's name, or the panel's. */
    readonly scorer: string,
    readonly kind: Kind,
  ) {}

  toString(): string {
    return `${this.source} (${this.kind === "panel" ? "panel " : ""}${this.scorer})`;
  }

  key(): string {
    return `${this.kind} ${this.source} ${this.scorer}`;
  }

  fields(): Record<string, string> {
    return { source: this.source, [this.kind]: this.scorer };
  }

  /** The path and the query of its own route. */
  route(leaf: "scores" | "threshold"): [string, Record<string, string>] {
    return this.kind === "panel"
      ? [`/v1/sources/${this.source}/panels/${this.scorer}/${leaf}`, {}]
      : [`/v1/sources/${this.source}/${leaf}`, { detector: this.scorer }];
  }
}

/** Seconds, on a clock that is never set back. */
export const monotonic = (): number => performance.now() / 1000;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A misspelt option would otherwise be a silent default. */
export function refuseUnknown(options: unknown, known: readonly string[]): void {
  if (!isObject(options)) throw new TypeError(`options must be an object with ${known.join(", ")}`);
  const unknown = Object.keys(options).find((option) => !known.includes(option));
  if (unknown) throw new TypeError(`${unknown} is not an option; they are ${known.join(", ")}`);
}

export function plain(name: unknown, what: string): string {
  if (typeof name === "string" && PLAIN.test(name)) return name;
  throw new RangeError(
    `${what} must be 1-128 of A-Z a-z 0-9 . _ : -, starting with a letter or digit; ` +
      `got ${inspect(name)}`,
  );
}

export function printable(name: unknown, what: string): string {
  if (typeof name === "string" && PRINTABLE.test(name)) return name;
  throw new RangeError(`${what} must be 1-${MAX_TEXT} printable characters; got ${inspect(name)}`);
}

export function membersOf(values: unknown, what: string): string[] {
  if (!isObject(values)) throw new TypeError(`${what} must be an object with a key for each member`);
  const members = Object.keys(values);
  if (members.length < 1 || members.length > MAX_MEMBERS) {
    throw new RangeError(`${what} must name 1-${MAX_MEMBERS} members; got ${members.length}`);
  }
  return members.map((member) => printable(member, `${what} must name members, each of which`));
}

export function direction(flag: unknown): Flag {
  if (flag === "above" || flag === "below") return flag;
  throw new RangeError(`flag must be "above" or "below"; got ${inspect(flag)}`);
}

export function finite(value: unknown, what: string): number {
  if (typeof value !== "number") throw new TypeError(`${what} must be a number; got ${typeof value}`);
  if (!Number.isFinite(value)) throw new RangeError(`${what} must be finite; got ${value}`);
  return value;
}

export function optional(value: unknown, what: string): number | null {
  return value === null ? null : finite(value, what);
}

export function positive(value: number, what: string): number {
  if (finite(value, what) > 0) return value;
  throw new RangeError(`${what} must be above 0; got ${value}`);
}

export function beyond(score: number, threshold: number | null, flag: Flag): boolean {
  return threshold !== null && (flag === "above" ? score > threshold : score < threshold);
}

export function storableDetails({ id, group, tags }: Details, log: Log): StorableDetails {
  return {
    id: storable(id, log),
    group: storable(group, log),
    tags: tags ? storableTags(tags, log) : undefined,
  };
}

/**
 * These often come from end users, and one that the service refused would take its whole batch
 * with it. A digest keeps equal values equal and different ones apart.
 */
function storable(value: Label, log: Log): string | undefined {
  const text = String(value ?? "");
  if (!text) return undefined;
  if (STORABLE.test(text)) return text;
  log.problem(
    "text",
    `An id, group or tag is over ${MAX_TEXT} characters, or holds NUL or a lone surrogate. ` +
      "Such values are posted as their SHA-256 digest.",
  );
  const hash = createHash("sha256");
  for (const [place, part] of text.split(/(\p{Surrogate})/u).entries()) {
    hash.update(place % 2 ? surrogateBytes(part.charCodeAt(0)) : part);
  }
  return `sha256:${hash.digest("hex")}`;
}

/** As the Python client encodes it. Node would turn every lone surrogate into U+FFFD. */
function surrogateBytes(unit: number): Uint8Array {
  return Uint8Array.of(0xed, 0x80 | ((unit >> 6) & 0x3f), 0x80 | (unit & 0x3f));
}

function storableTags(
  tags: Readonly<Record<string, Label>>,
  log: Log,
): Record<string, string> | undefined {
  const pairs = Object.entries(tags);
  if (pairs.length > MAX_TAGS) {
    log.problem("tags", `A score has ${pairs.length} tags. Only the first ${MAX_TAGS} are posted.`);
  }
  const kept = pairs
    .slice(0, MAX_TAGS)
    .map((pair) => pair.map((text) => storable(text, log)))
    .filter(([name, value]) => name && value);
  return kept.length ? Object.fromEntries(kept) : undefined;
}
