/** The comparison that sits in a request's path. */

import type { Feed, Grounds } from "./feed.js";
import type { ServedStream } from "./served.js";
import { beyond, finite, type Details, type Flag } from "./values.js";

/** A verdict. Test `flagged`: the object itself is always truthy. */
export interface Decision extends Grounds {
  readonly flagged: boolean;
  /** What the score was compared with. Null only on a fallback of null. */
  readonly threshold: number | null;
  /** Of the policy's `levels` that the score is beyond, the one with the smallest budget. */
  readonly level: string | null;
}

/** One source and one detector. Get one from `Client.guard`. */
export interface Guard {
  /**
   * Compare a score with the threshold in memory, and queue it whatever the verdict.
   * Throws a RangeError for NaN or infinity, and a TypeError for a non-number.
   */
  check(score: number, details?: Details): Decision;
}

/** @internal */
export function makeGuard(feed: Feed, fallback: number | null, given: Flag | undefined): Guard {
  const advice = given
    ? `This guard has flag "${given}", so it stays on its fallback until they agree.`
    : "Pass that as flag to guard(), or its fallback will point the wrong way until the " +
      "service has answered.";
  return {
    check(score, details) {
      finite(score, "score");
      const served = feed.heard()?.served as ServedStream | undefined;
      if (served && served.flag !== (given ?? "above")) {
        feed.warn(`The policy for ${feed.name} flags scores ${served.flag} the threshold. ${advice}`);
      }
      const flag = given ?? served?.flag ?? "above";
      const usable = served?.flag === flag ? served : undefined;
      const threshold = usable?.threshold ?? fallback;
      // A level with a larger budget has a threshold before the stream does.
      const passed = usable?.levels.find(([, level]) => beyond(score, level.threshold, flag));
      feed.submit(score, details, threshold);
      return {
        flagged: beyond(score, threshold, flag),
        threshold,
        level: passed?.[0] ?? null,
        ...feed.grounds(!usable || usable.threshold === null),
      };
    },
  };
}
