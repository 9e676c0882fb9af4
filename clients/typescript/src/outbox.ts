/** Post the queued scores so that each is counted once. */

import { APPLIED, SealedBatch } from "./batch.js";
import { ASK_AGAIN_SECONDS, Courier, type Answer } from "./courier.js";
import type { Connection, RequestError } from "./http.js";
import type { Log } from "./log.js";
import type { Entry, ScoreQueue } from "./queue.js";
import { monotonic, type Name } from "./values.js";

export const BATCH_SIZE = 1000;
/** Scores newer than this go without a time, which is the service's fast path. */
const FRESH_SECONDS = 10;
/** The service forgets an idempotency key after a day, and could then count a retry again. */
const RETRY_SECONDS = 23 * 3600;
/** By then the service has recalibrated unasked. */
const REPLAY_SECONDS = 60;
/** Keys are random, so the batch was stored before it was reshaped, and only the reply was lost. */
const KEY_USED = "already used with a different body";

/** A stream that was posted to, and why its scores must wait. */
export type Outcome = [Name, RequestError | null];

/** How many scores each stream has still to get confirmed. */
type Owed = Map<Name, number>;

/** A stream has at most one batch on its way, so that its scores arrive in order. */
export class Outbox {
  private readonly courier: Courier;
  private readonly batchSizes = new Map<Name, number>();
  private readonly unconfirmed = new Map<Name, SealedBatch>();
  private readonly lastPosted = new Map<Name, SealedBatch>();
  private omitThresholdUntil = 0;

  constructor(
    private readonly queue: ScoreQueue,
    private readonly connection: Connection,
    private readonly log: Log,
  ) {
    this.courier = new Courier(connection);
  }

  owed(): Owed {
    const owed = this.queue.backlog();
    for (const [name, { entries }] of this.unconfirmed) {
      owed.set(name, (owed.get(name) ?? 0) + entries.length);
    }
    return owed;
  }

  /** Each stream's last batch, if its threshold may not cover it yet. */
  unawaited(): SealedBatch[] {
    return [...this.lastPosted.values()].filter((batch) => batch.ageSeconds < REPLAY_SECONDS);
  }

  /**
   * Post each stream's `owed` oldest scores, and give each request's outcomes in turn.
   * With `wait`, a lone stream's last batch is answered only when the threshold covers it.
   */
  async *post(owed: Owed, wait: boolean): AsyncGenerator<Outcome[]> {
    try {
      while (owed.size) {
        // Waiting is slow, so only the very last batch may do it before all are stored.
        const last = wait && owed.size === 1 && this.endsWithNextBatch(owed);
        for await (const answers of this.courier.send(this.nextBatches(owed), last)) {
          yield answers.flatMap((answer) => this.settle(answer, owed, last));
        }
      }
    } finally {
      // Scores that an outage holds up can then be given their time.
      for (const batch of this.unconfirmed.values()) if (!batch.tried) this.unseal(batch);
      for (const [name, batch] of this.lastPosted) {
        if (batch.ageSeconds >= REPLAY_SECONDS) this.lastPosted.delete(name);
      }
    }
  }

  /** Repeat the last batches, which stores nothing, to wait for thresholds that cover them. */
  async *awaitRecalibration(): AsyncGenerator<Outcome[]> {
    for await (const answers of this.courier.send(this.unawaited(), true)) {
      for (const [batch, error] of answers) {
        if (!error && this.lastPosted.get(batch.name) === batch) this.lastPosted.delete(batch.name);
      }
      yield answers.map(([batch, error]) => [batch.name, error]);
    }
  }

  private endsWithNextBatch(owed: Owed): boolean {
    const [batch] = this.nextBatches(owed);
    return batch !== undefined && batch.entries.length >= (owed.get(batch.name) ?? 0);
  }

  private *nextBatches(owed: Owed): Generator<SealedBatch> {
    for (const [name, count] of [...owed]) {
      const batch = this.unconfirmed.get(name) ?? this.seal(name, count);
      if (!batch) owed.delete(name);
      else if (batch.ageSeconds <= RETRY_SECONDS) yield batch;
      else reduce(owed, name, this.drop(batch, "they could no longer be retried safely."));
    }
  }

  private seal(name: Name, owed: number): SealedBatch | undefined {
    let entries = this.queue.take(name, this.batchSizes.get(name) ?? BATCH_SIZE);
    const [first, now, isPanel] = [entries[0], monotonic(), name.kind === "panel"];
    if (!first) return undefined;
    const namesThreshold = !isPanel && now >= this.omitThresholdUntil;
    if (namesThreshold || isPanel) entries = this.like(first, name, entries, owed);
    const offset = now - first.at > FRESH_SECONDS ? this.connection.clockOffset : null;
    const batch = new SealedBatch(name, entries, offset, namesThreshold);
    this.unconfirmed.set(name, batch);
    return batch;
  }

  /**
   * Those with the first one's threshold, or members. The rest go back in the queue.
   *
   * They need not be neighbours, or two guards with different fallbacks would post score by
   * score. But none beyond the `owed` oldest may overtake, or a flush would leave some behind.
   */
  private like(first: Entry, name: Name, entries: Entry[], owed: number): Entry[] {
    if (entries.every((entry) => entry.shared === first.shared)) return entries;
    const chosen = (entry: Entry, place: number) => place < owed && entry.shared === first.shared;
    this.queue.putBack(
      name,
      entries.filter((entry, place) => !chosen(entry, place)),
    );
    return entries.filter(chosen);
  }

  private unseal(batch: SealedBatch): void {
    this.unconfirmed.delete(batch.name);
    this.queue.putBack(batch.name, batch.entries);
  }

  /** Act on an answer. There is no outcome if the batch is to go again at once, reshaped. */
  private settle([batch, error]: Answer, owed: Owed, awaited: boolean): Outcome[] {
    const name = batch.name;
    if (!error || error.message.includes(KEY_USED)) {
      reduce(owed, name, this.confirm(batch, awaited || error !== null));
      return [[name, null]];
    }
    if (error.status === 413 || error.status === 422) {
      if (this.reshaped(batch, error)) return [];
      if (name.kind !== "panel" || error.status === 413) {
        reduce(owed, name, this.drop(batch, error.message));
        return [[name, null]];
      }
      // The service's members are not ours. They may yet be, so the batch waits, whole.
      batch.bareBecause = "";
      batch.encode();
    }
    owed.delete(name);
    return [[name, error]];
  }

  private confirm(batch: SealedBatch, awaited: boolean): number {
    this.unconfirmed.delete(batch.name);
    if (awaited) this.lastPosted.delete(batch.name);
    else this.lastPosted.set(batch.name, batch);
    this.queue.settle("sent", batch.entries.length);
    if (batch.bareBecause) {
      this.log.problem(
        `bare ${batch.name.key()}`,
        `${batch.bareBecause} Such batches for ${batch.name} go again without ids, groups, ` +
          "tags or times.",
      );
    }
    return batch.entries.length;
  }

  /** Change a batch that can never be accepted as it is. False if nothing is left to try. */
  private reshaped(batch: SealedBatch, error: RequestError): boolean {
    if (error.status === 413 && batch.entries.length > 1) {
      this.batchSizes.set(batch.name, Math.floor(batch.entries.length / 2));
      this.unseal(batch);
      return true;
    }
    const refused = batch.body;
    if (batch.namesThreshold && error.message.includes(`${APPLIED}:`)) {
      // Release 0.1.0 refuses fields that it does not know, by name.
      this.omitThresholdUntil = monotonic() + ASK_AGAIN_SECONDS;
      for (const sealed of this.unconfirmed.values()) {
        sealed.namesThreshold = false;
        sealed.encode();
      }
    } else {
      batch.bareBecause = error.message;
      batch.encode();
    }
    return batch.body !== refused;
  }

  private drop(batch: SealedBatch, why: string): number {
    const { name, entries } = batch;
    this.unconfirmed.delete(name);
    this.queue.settle("dropped", entries.length);
    this.log.problem(`drop ${name.key()}`, `Dropped ${entries.length} scores for ${name}: ${why}`);
    return entries.length;
  }
}

function reduce(owed: Owed, name: Name, count: number): void {
  const left = (owed.get(name) ?? 0) - count;
  if (left > 0) owed.set(name, left);
  else owed.delete(name);
}
