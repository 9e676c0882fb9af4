// Works the TypeScript client as driver.py works the Python one, under the Python names.

import { createInterface } from "node:readline";
import { Client } from "guardcal-client";

const [warnings, checkers] = [[], []];

const renamed = (object, rename) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [rename(key), value]));
const camel = (options) =>
  renamed(options, (key) =>
    key === "timeout" ? "timeoutSeconds" : key.replace(/_(.)/g, (_, c) => c.toUpperCase()),
  );
const snake = (result) =>
  renamed(result, (key) => key.replace(/[A-Z]/g, (c) => `_${c.toLowerCase()}`));

const logger = { warn: (message) => warnings.push(message) };
const client = new Client({ ...camel(JSON.parse(process.argv[2])), logger });
const calls = {
  guard: (source, options) => checkers.push(client.guard(source, camel(options))) - 1,
  panel: (source, name, options) => checkers.push(client.panel(source, name, camel(options))) - 1,
  check: (which, scores, details) =>
    scores.map((score) => snake(checkers[which].check(score, details))),
  spread: (sources, scores) =>
    sources.forEach((name) => scores.forEach((s) => client.guard(name, { fallback: null }).check(s))),
  flush: (seconds) => client.flush(seconds),
  close: (seconds) => client.close(seconds),
  stats: () => client.stats(),
  warnings: () => warnings,
};
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ result: (await calls[name](...args)) ?? null }));
  } catch (error) {
    if (!(error instanceof TypeError || error instanceof RangeError)) throw error;
    console.log(JSON.stringify({ error: error.message }));
  }
}
