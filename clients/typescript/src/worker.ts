/** The background of a client: its queue, and the rounds in which it does all the talking. */

import { setTimeout as sleep } from "node:timers/promises";
import { MAX_AWAITED } from "./courier.js";
import { asRequestError, milliseconds, RequestError, type Connection } from "./http.js";
import type { Log } from "./log.js";
import { BATCH_SIZE, Outbox, type Outcome } from "./outbox.js";
import { ScoreQueue, type Entry } from "./queue.js";
import { Refresher } from "./refresh.js";
import type { Heard } from "./served.js";
import { monotonic, type Name } from "./values.js";

const POST_SECONDS = 1;
const FIRST_RETRY_SECONDS = 0.25;
const MAX_RETRY_SECONDS = 15;

/**
 * What holds back one stream only: the key may not write to it, or there are too many streams.
 * The service may also lack a panel, or have other members for it.
 */
const REFUSALS = { detector: [403, 409], panel: [403, 409, 404, 422] };

export interface Settings {
  cacheDir: string | undefined;
  refreshSeconds: number;
  maxQueue: number;
}

type Trouble = RequestError | null;
type Chore = () => Promise<unknown>;

class Backoff {
  until = 0;
  /** What the service asked for in Retry-After. Even a flush waits for this. */
  private askedUntil = 0;
  private delay = FIRST_RETRY_SECONDS;

  failed(error: RequestError): void {
    this.askedUntil = monotonic() + error.retryAfter;
    this.until = this.askedUntil + this.delay * between(0.5, 1);
    this.delay = Math.min(2 * this.delay, MAX_RETRY_SECONDS);
  }

  reset(): void {
    this.delay = FIRST_RETRY_SECONDS;
    this.until = this.askedUntil;
  }
}

export class Worker {
  readonly queue: ScoreQueue;
  readonly heard = new Map<Name, Heard>();
  closing = false;
  private stopped = false;
  private readonly names: Name[] = [];
  private readonly outbox: Outbox;
  private readonly refresher: Refresher;
  private readonly posting = new Backoff();
  private readonly refused = new Map<Name, Backoff>();
  private postAt = monotonic() + POST_SECONDS;
  private refreshAt = 0;
  private noRefreshUntil = 0;
  private namesAsked = 0;
  private overflows = 0;
  /** Rounds run one after another: each is chained to this. */
  private lastRound: Promise<Trouble> = Promise.resolve(null);
  /** The flush that has not begun yet, which later callers can join. */
  private nextFlush: Promise<Trouble> | undefined;
  private timer: NodeJS.Timeout | undefined;
  private woken = false;

  constructor(
    private readonly connection: Connection,
    readonly log: Log,
    private readonly settings: Settings,
  ) {
    this.queue = new ScoreQueue(settings.maxQueue);
    this.outbox = new Outbox(this.queue, connection, log);
    this.refresher = new Refresher(connection, this.heard, settings.cacheDir, log);
  }

  follow(name: Name): void {
    this.names.push(name);
    this.wake();
  }

  submit(name: Name, entry: Entry): void {
    if (this.queue.add(name, entry) === BATCH_SIZE && entry.at >= this.posting.until) {
      this.postAt = 0;
      this.wake();
    }
    if (this.stopped) {
      this.log.problem("closed", "The client is closed, so scores are no longer posted.");
    }
  }

  /** Its timer is the one thing here that keeps Node running. */
  async flush(seconds: number): Promise<boolean> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<false>((resolve) => {
      timer = setTimeout(resolve, milliseconds(seconds), false);
    });
    try {
      return await Promise.race([this.flushBy(monotonic() + seconds), late]);
    } finally {
      clearTimeout(timer);
    }
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.timer);
    this.connection.close();
  }

  private async flushBy(deadline: number): Promise<boolean> {
    const [backoff, { dropped }] = [new Backoff(), this.queue.stats()];
    while (!this.stopped) {
      const { sent } = this.queue.stats();
      this.postAt = 0; // Should a long round be under way, it posts meanwhile.
      const error = await (this.nextFlush ??= this.enqueue(() => this.flushRound()));
      const after = this.queue.stats();
      if (!error) return !this.stopped && after.dropped === dropped;
      if (after.sent > sent) backoff.reset();
      backoff.failed(error);
      // Scores are worth retrying for. A refresh alone is not: it would hold up a start.
      const unfinished = after.queued > 0 || this.outbox.unawaited().length > 0;
      if (!(error.transient && unfinished) || backoff.until > deadline) return false;
      await sleep(milliseconds(backoff.until - monotonic()), null, { ref: false });
    }
    return false;
  }

  /** Posting and refreshing can each take long, so each lets the other in when it is due. */
  private async flushRound(): Promise<Trouble> {
    this.nextFlush = undefined;
    const postError = await this.post(true);
    const waitError = await this.awaitRecalibration();
    const refreshError = await this.refresh(true, () => this.post(false));
    return postError ?? waitError ?? refreshError;
  }

  private wake(): void {
    if (this.woken || this.stopped) return;
    this.woken = true;
    void this.enqueue(async () => {
      this.woken = false;
      await this.post(false, () => this.refresh(false));
      return this.refresh(false, () => this.post(false));
    });
  }

  private enqueue(round: () => Promise<Trouble>): Promise<Trouble> {
    return (this.lastRound = this.lastRound.then(async () => {
      try {
        this.reportOverflow();
        return await round();
      } catch (error) {
        // If the rounds ended here, the thresholds would freeze unnoticed.
        this.postAt = monotonic() + POST_SECONDS;
        this.log.problem("unexpected", `Unexpected ${error}; the client carries on.`);
        return new RequestError(String(error));
      } finally {
        // An idle connection would be closed by the other end, or go stale in a frozen process.
        this.connection.close();
        this.setTimer();
      }
    }));
  }

  private setTimer(): void {
    clearTimeout(this.timer);
    if (this.stopped) return;
    const now = monotonic();
    const next = this.refreshAt > now ? Math.min(this.refreshAt, this.postAt) : this.postAt;
    this.timer = setTimeout(() => this.wake(), Math.ceil(milliseconds(next - now))).unref();
  }

  private async refresh(flushing: boolean, meanwhile?: Chore): Promise<Trouble> {
    const now = monotonic();
    if (now < this.noRefreshUntil) return askedToWait(this.noRefreshUntil - now);
    const all = flushing || now >= this.refreshAt;
    const due = this.names.slice(all ? 0 : this.namesAsked);
    if (!due.length || this.stopped) return null;
    this.namesAsked = this.names.length;
    try {
      for await (const _ of this.refresher.refresh(due)) {
        if (this.stopped) return null;
        await meanwhile?.();
      }
    } catch (thrown) {
      const error = asRequestError(thrown);
      this.noRefreshUntil = monotonic() + error.retryAfter;
      return this.report("refresh", error);
    } finally {
      if (all) this.refreshAt = monotonic() + this.settings.refreshSeconds * between(0.75, 1.25);
    }
    this.log.recovered("refresh", "Thresholds are being refreshed again.");
    return null;
  }

  /** Post what is waiting now and no more, so that a round ends under any load. */
  private async post(flushing: boolean, meanwhile?: Chore): Promise<Trouble> {
    const now = monotonic();
    if (this.stopped || (!flushing && now < this.postAt)) return null;
    if (flushing) for (const backoff of [this.posting, ...this.refused.values()]) backoff.reset();
    this.postAt = now + POST_SECONDS;
    if (now < this.posting.until) return askedToWait(this.posting.until - now);
    const owed = [...this.outbox.owed()];
    const ready = owed.filter(([name]) => now >= (this.refused.get(name)?.until ?? 0));
    // In a random order, so that a stream that always fails cannot keep the rest waiting.
    const start = Math.floor(between(0, ready.length));
    const turned = new Map([...ready.slice(start), ...ready.slice(0, start)]);
    const error = await this.track(this.outbox.post(turned, flushing), meanwhile);
    return error ?? (ready.length < owed.length ? askedToWait(0) : null);
  }

  private async awaitRecalibration(): Promise<Trouble> {
    if (this.stopped || monotonic() < this.posting.until) return null;
    // For very many it would hold up the exit for seconds, and the scores are safe.
    if (this.closing && this.outbox.unawaited().length > MAX_AWAITED) return null;
    return this.track(this.outbox.awaitRecalibration(), () => this.post(false));
  }

  private async track(requests: AsyncGenerator<Outcome[]>, meanwhile?: Chore): Promise<Trouble> {
    let refusal: Trouble = null;
    try {
      for await (const outcomes of requests) {
        refusal = this.note(outcomes) ?? refusal;
        if (this.stopped) break;
        await meanwhile?.();
      }
    } catch (thrown) {
      const error = asRequestError(thrown);
      this.posting.failed(error);
      return this.report("post", error);
    }
    return refusal;
  }

  /** Gives a refusal that holds back one stream, and throws one that holds back all. */
  private note(outcomes: Outcome[]): Trouble {
    let refusal: Trouble = null;
    let failure: Trouble = null;
    for (const [name, error] of outcomes) {
      if (!error) {
        this.posting.reset();
        this.refused.delete(name);
        this.log.recovered(name.key(), `Scores for ${name} are being posted again.`);
      } else if (REFUSALS[name.kind].includes(error.status)) {
        const backoff = this.refused.get(name) ?? new Backoff();
        backoff.failed(error);
        this.refused.set(name, backoff);
        this.log.problem(name.key(), `${error.message} Scores for ${name} stay queued.`);
        refusal = error;
      } else {
        failure = error;
      }
    }
    if (failure) throw failure;
    if (outcomes.length) this.log.recovered("post", "Scores are being posted again.");
    return refusal;
  }

  private report(task: string, error: RequestError): RequestError {
    if (!this.stopped) {
      this.log.problem(
        task,
        `${error.message} Guards keep their last threshold or their fallback, and scores stay queued.`,
        error.transient ? "unavailable" : String(error.status),
      );
    }
    return error;
  }

  private reportOverflow(): void {
    if (this.queue.overflows > this.overflows) {
      this.overflows = this.queue.overflows;
      this.log.problem(
        "overflow",
        `The queue is full at ${this.queue.limit} scores, so the oldest are being dropped. ` +
          "Client.stats() counts them.",
      );
    } else if (this.queue.stats().queued < this.queue.limit / 2) {
      this.log.recovered("overflow", "The queue has room again.");
    }
  }
}

function askedToWait(seconds: number): RequestError {
  return new RequestError("Asked to wait.", 0, seconds);
}

function between(low: number, high: number): number {
  return low + (high - low) * Math.random();
}
