/** What runs inside a guardrail: it compares in memory, and talks to the service in the background. */

export { Client } from "./client.js";
export type { ClientOptions, GuardOptions, PanelOptions } from "./client.js";
export type { Decision, Guard } from "./guard.js";
export type { Logger } from "./log.js";
export type { Panel, PanelDecision } from "./panel.js";
export type { Stats } from "./queue.js";
export type { Details, Flag } from "./values.js";
