/** One stream's scores, encoded once so that a retry is the same bytes under the same key. */

import { randomUUID } from "node:crypto";
import type { Entry } from "./queue.js";
import type { Name } from "./values.js";

export const APPLIED = "applied_threshold";

/**
 * The body changes only when the service has refused it. The key never does, so a new body is
 * refused if an earlier one was in fact stored.
 */
export class SealedBatch {
  /** Keys that rise with time share a page of the service's index, which saves most of its WAL. */
  readonly key = `${Date.now().toString(16).padStart(12, "0")}-${randomUUID()}`;
  /** On the wall clock, which goes on while a process is frozen. */
  readonly sealedAt = Date.now() / 1000;
  /** Whether a request with it may have reached the service. */
  tried = false;
  /** The refusal after which ids, groups, tags and times are left out. */
  bareBecause = "";
  body = "";

  constructor(
    readonly name: Name,
    readonly entries: Entry[],
    /** With an offset, scores carry their time on the service's clock, so ours may be wrong. */
    private readonly clockOffset: number | null,
    public namesThreshold: boolean,
  ) {
    this.encode();
  }

  get ageSeconds(): number {
    return Date.now() / 1000 - this.sealedAt;
  }

  encode(): void {
    const items = this.entries.map((entry) => this.item(entry));
    this.body = JSON.stringify({
      [this.name.kind === "panel" ? "requests" : "scores"]: items,
      [APPLIED]: this.namesThreshold ? this.entries[0]?.shared : undefined,
    });
  }

  /** As one of many in a request, where no URL or header can say whose it is. */
  addressed(): string {
    const address = JSON.stringify({ ...this.name.fields(), idempotency_key: this.key });
    return `${address.slice(0, -1)},${this.body.slice(1)}`;
  }

  private item({ score, at, details }: Entry): unknown {
    const time = this.clockOffset === null ? undefined : new Date((at + this.clockOffset) * 1000);
    const extra = this.bareBecause ? {} : { ...details, observed_at: time };
    if (this.name.kind === "panel") return { scores: score, ...extra };
    return Object.values(extra).some(Boolean) ? { score, ...extra } : score;
  }
}
