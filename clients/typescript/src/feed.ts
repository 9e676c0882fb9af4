/** What a guard and a panel have in common: one name's records coming in, and its scores going out. */

import type { Entry } from "./queue.js";
import type { Heard } from "./served.js";
import { finite, monotonic, storableDetails, type Details, type Name } from "./values.js";
import type { Worker } from "./worker.js";

/** What a verdict rests on. */
export interface Grounds {
  /** `fallback`, or the service's last word, such as `certified`, `borrowed` or `held`. */
  readonly status: string;
  /** The threshold's version in the service's history. Null on the fallback. */
  readonly version: number | null;
  /** How long ago the service last confirmed the threshold. Null on the fallback. */
  readonly ageSeconds: number | null;
  /** Whether the mode is `enforce`. In a rollout, act on `flagged && enforced`. */
  readonly enforced: boolean;
}

/** @internal */
export class Feed {
  constructor(
    private readonly worker: Worker,
    readonly name: Name,
    private readonly sampleRate = 1,
    private readonly enforced = true,
  ) {
    if (finite(sampleRate, "sampleRate") < 0 || sampleRate > 1) {
      throw new RangeError(`sampleRate must be from 0 to 1; got ${sampleRate}`);
    }
    if (typeof enforced !== "boolean") throw new TypeError("enforced must be true or false");
  }

  heard(): Heard | undefined {
    return this.worker.heard.get(this.name);
  }

  grounds(onFallback: boolean): Grounds {
    const heard = this.heard();
    const enforced = heard?.served.mode ? heard.served.mode === "enforce" : this.enforced;
    if (!heard || onFallback) {
      return { status: "fallback", version: null, ageSeconds: null, enforced };
    }
    const { status, version } = heard.served;
    return { status, version, ageSeconds: monotonic() - heard.at, enforced };
  }

  submit(score: Entry["score"], given: Details | undefined, shared: Entry["shared"]): void {
    if (Math.random() >= this.sampleRate) return;
    const details = given && storableDetails(given, this.worker.log);
    this.worker.submit(this.name, { score, at: monotonic(), details, shared });
  }

  warn(trouble: string): void {
    this.worker.log.problem(trouble, trouble);
  }
}
