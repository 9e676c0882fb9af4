/** The comparison of one request's scores from several detectors, under one budget. */

import type { Feed, Grounds } from "./feed.js";
import { mapValues, type ServedPanel } from "./served.js";
import { beyond, finite, isObject, membersOf, type Details, type Flag } from "./values.js";

/** A verdict on a request. Test `flagged`: the object itself is always truthy. */
export interface PanelDecision<Member extends string = string> extends Grounds {
  readonly flagged: boolean;
  /** The members whose scores are beyond their thresholds. */
  readonly by: Member[];
  /** What each member's score was compared with. Null only on a fallback of null. */
  readonly thresholds: Readonly<Record<Member, number | null>>;
}

/** One source and several detectors that score the same request. Get one from `Client.panel`. */
export interface Panel<Member extends string = string> {
  /**
   * Compare each member's score with its threshold in memory, and queue the request.
   * Throws as `Guard.check` does, and a RangeError for a missing or unknown member.
   */
  check(scores: Readonly<Record<Member, number>>, details?: Details): PanelDecision<Member>;
}

type Thresholds = Readonly<Record<string, number | null>>;
type Sides = Flag | Readonly<Record<string, Flag>>;

/** What a panel applies while one record is the latest, worked out once. */
interface Rule {
  served: ServedPanel | undefined;
  onFallback: boolean;
  thresholds: Thresholds;
  members: { member: string; threshold: number | null; flag: Flag }[];
  membership: string;
}

/**
 * With no `fallback`, the members are those of the first check.
 * @internal
 */
export function makePanel(feed: Feed, fallback: Thresholds | null, sides: Sides): Panel {
  let rule: Rule | undefined;
  return {
    check(scores, details) {
      if (!isObject(scores)) throw new TypeError("scores must have a key for each member");
      fallback ??= Object.fromEntries(membersOf(scores, "scores").map((member) => [member, null]));
      const differs = difference(fallback, scores);
      if (differs) {
        throw new RangeError(`scores must have each member of ${feed.name} and no other; ${differs}`);
      }
      const served = feed.heard()?.served as ServedPanel | undefined;
      if (!rule || rule.served !== served) rule = ruleFor(feed, served, fallback, sides);
      const values = { ...scores };
      const by = rule.members
        .filter(({ member, threshold, flag }) =>
          beyond(finite(values[member], `the score of "${member}"`), threshold, flag),
        )
        .map(({ member }) => member);
      feed.submit(values, details, rule.membership);
      const { thresholds, onFallback } = rule;
      return { flagged: by.length > 0, by, thresholds, ...feed.grounds(onFallback) };
    },
  };
}

function ruleFor(
  feed: Feed,
  served: ServedPanel | undefined,
  fallback: Thresholds,
  sides: Sides,
): Rule {
  const given = new Map(
    Object.entries(typeof sides === "string" ? mapValues(fallback, () => sides) : sides),
  );
  const theirs = new Map(Object.entries(served?.flags ?? {}));
  const flagOf = (member: string) => given.get(member) ?? theirs.get(member) ?? "above";
  const names = Object.keys(fallback);
  const differs = served && difference(served.flags, fallback);
  const contrary = served && names.some((member) => flagOf(member) !== theirs.get(member));
  const unsaid = names.filter((member) => flagOf(member) === "below" && !given.has(member));
  const stays = "The panel stays on its fallback until they agree.";
  if (differs) {
    feed.warn(`The service has other members for ${feed.name}; here, ${differs}. ${stays}`);
  } else if (contrary) {
    const flags = JSON.stringify(served.flags);
    feed.warn(`The service's flags for ${feed.name} are ${flags}, not ours. ${stays}`);
  } else if (unsaid.length) {
    feed.warn(
      `In ${feed.name}, low scores of ${JSON.stringify(unsaid)} are flagged. Pass that as flag ` +
        "to panel(), or its fallback will point the wrong way until the service has answered.",
    );
  }
  const usable = differs || contrary ? null : served?.thresholds;
  const thresholds = Object.freeze(usable ?? fallback);
  const members = names.map((member) => ({
    member,
    threshold: thresholds[member] ?? null,
    flag: flagOf(member),
  }));
  return { served, onFallback: !usable, thresholds, members, membership: names.sort().join("\n") };
}

/** Empty if the two have the same keys. */
function difference(wanted: object, found: object): string {
  const only = (keys: object, notIn: object, verdict: string) =>
    Object.keys(keys)
      .filter((member) => !Object.hasOwn(notIn, member))
      .map((member) => `'${member}' is ${verdict}`);
  return [...only(wanted, found, "missing"), ...only(found, wanted, "unknown")].join(", ");
}
