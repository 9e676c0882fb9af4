/** The last threshold heard from the service, in memory and on disk. */

import { createHash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { direction, finite, isObject, monotonic, optional } from "./values.js";
import type { Flag, Kind, Name } from "./values.js";

interface Standing {
  status: string;
  version: number;
  /** Null from a service or a cache file that is older than modes. */
  mode: string | null;
}

export interface ServedStream extends Standing {
  threshold: number | null;
  flag: Flag;
  /** Those that have a threshold, the smallest budget first. */
  levels: [name: string, level: { budget: number; threshold: number }][];
}

export interface ServedPanel extends Standing {
  thresholds: Record<string, number | null> | null;
  flags: Record<string, Flag>;
}

export type Served = ServedStream | ServedPanel;

export interface Heard {
  served: Served;
  /** When the service last confirmed it, on the monotonic clock. */
  at: number;
}

/** Throws on a record of the wrong shape. Unknown fields and statuses pass. */
export function parseServed(document: unknown, kind: Kind): Served {
  const { status, version, mode = null, ...record } = fieldsOf(document);
  if (typeof status !== "string" || (mode !== null && typeof mode !== "string")) {
    throw new TypeError("not a threshold record");
  }
  const standing = { status, version: finite(version, "version"), mode };
  if (kind === "panel") {
    const flags = mapValues(record["flags"], direction);
    if (record["thresholds"] === null) return { ...standing, flags, thresholds: null };
    const given = fieldsOf(record["thresholds"]);
    const thresholds = mapValues(flags, (_, member) => optional(given[member], "threshold"));
    return { ...standing, flags, thresholds };
  }
  const threshold = optional(record["threshold"], "threshold");
  const levels = parseLevels(record["levels"] ?? {});
  return { ...standing, threshold, flag: direction(record["flag"]), levels };
}

function parseLevels(document: unknown): ServedStream["levels"] {
  const levels: ServedStream["levels"] = [];
  for (const [name, level] of Object.entries(mapValues(document, fieldsOf))) {
    const threshold = optional(level["threshold"], "threshold");
    const budget = finite(level["budget"], "budget");
    if (threshold !== null) levels.push([name, { budget, threshold }]);
  }
  return levels.sort(([, a], [, b]) => a.budget - b.budget);
}

export function fieldsOf(document: unknown): Record<string, unknown> {
  if (isObject(document)) return document;
  throw new TypeError("not an object");
}

export function mapValues<T>(
  document: unknown,
  convert: (value: unknown, key: string) => T,
): Record<string, T> {
  const pairs = Object.entries(fieldsOf(document));
  return Object.fromEntries(pairs.map(([key, value]) => [key, convert(value, key)]));
}

/** The Python client's name for the file, so that the two can share a directory. */
export function cachePath(directory: string, name: Name): string {
  const parts = [name.source, name.scorer, ...(name.kind === "panel" ? [name.kind] : [])];
  const ascii = `[${parts.map((part) => JSON.stringify(part)).join(", ")}]`.replace(
    /[^ -~]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
  const digest = createHash("sha256").update(ascii).digest("hex").slice(0, 24);
  return join(directory, `${name.source.replaceAll(":", "_")}-${digest}.json`);
}

export function load(directory: string, name: Name): Heard {
  const record = fieldsOf(JSON.parse(readFileSync(cachePath(directory, name), "utf8")));
  if (record["source"] !== name.source || record[name.kind] !== name.scorer) {
    throw new RangeError("it belongs to another stream");
  }
  const age = Math.max(0, Date.now() / 1000 - finite(record["confirmed_at"], "confirmed_at"));
  return { served: parseServed(record, name.kind), at: monotonic() - age };
}

/** Readers, in any process and after any crash, find the old file or the new one. */
export async function save(directory: string, name: Name, served: Served): Promise<void> {
  const levels = "levels" in served ? Object.fromEntries(served.levels) : undefined;
  const record = { ...name.fields(), ...served, levels, confirmed_at: Date.now() / 1000 };
  await mkdir(directory, { recursive: true });
  const draft = join(directory, `.${randomUUID()}.tmp`);
  try {
    const file = await open(draft, "w");
    try {
      await file.writeFile(JSON.stringify(record));
      await file.sync();
    } finally {
      await file.close();
    }
    await rename(draft, cachePath(directory, name));
  } finally {
    await rm(draft, { force: true });
  }
}
