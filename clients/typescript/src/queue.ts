/** The bounded store of scores that the service has not yet confirmed. */

import type { Name, StorableDetails } from "./values.js";

export interface Entry {
  /** A stream's score, or those of a panel's members. */
  score: number | Record<string, number>;
  /** When it was checked, on the monotonic clock. */
  at: number;
  details: StorableDetails | undefined;
  /** What all of a batch must share: the threshold that was applied, or a panel's members. */
  shared: number | string | null;
}

/** What became of the sampled scores. Each is in exactly one count; a panel's request is one. */
export interface Stats {
  queued: number;
  sent: number;
  dropped: number;
}

export class ScoreQueue {
  overflows = 0;
  private readonly waiting = new Map<Name, Entry[]>();
  private readonly counts: Stats = { queued: 0, sent: 0, dropped: 0 };

  constructor(readonly limit: number) {}

  /** Returns how many of the stream's scores are now waiting. */
  add(name: Name, entry: Entry): number {
    const waiting = this.of(name);
    waiting.push(entry);
    if (++this.counts.queued > this.limit) this.makeRoom();
    return waiting.length;
  }

  backlog(): Map<Name, number> {
    const busy = [...this.waiting].filter(([, entries]) => entries.length);
    return new Map(busy.map(([name, entries]) => [name, entries.length]));
  }

  /** The oldest entries. They count as queued until they are settled. */
  take(name: Name, count: number): Entry[] {
    return this.of(name).splice(0, count);
  }

  putBack(name: Name, entries: Entry[]): void {
    this.of(name).unshift(...entries);
  }

  settle(fate: "sent" | "dropped", count: number): void {
    this.counts.queued -= count;
    this.counts[fate] += count;
  }

  stats(): Stats {
    return { ...this.counts };
  }

  private of(name: Name): Entry[] {
    let entries = this.waiting.get(name);
    if (!entries) this.waiting.set(name, (entries = []));
    return entries;
  }

  /**
   * The oldest go, whatever their value, so what is left is still a fair sample. They come from
   * the longest backlog, so a busy or refused stream cannot push out a quiet one, and a hundredth
   * at a time, so that the search for it is rare.
   */
  private makeRoom(): void {
    const longest = [...this.waiting.values()].reduce((a, b) => (b.length > a.length ? b : a));
    this.settle("dropped", longest.splice(0, Math.floor(longest.length / 100) + 1).length);
    this.overflows++;
  }
}
