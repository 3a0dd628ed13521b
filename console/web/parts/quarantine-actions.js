// Replaying and discarding. Each is a dry run first, and what is then confirmed is what the dry run covered.

import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { refresh } from "../lib/live.js";
import { ask } from "./dialog.js";
import { facts } from "./widgets.js";

/**
 * @import { Overview, Replay } from "../lib/types.js"
 * @typedef {{ids?: string[], reason?: string[], topic?: string, from?: string, to?: string}} Scope
 */

const CAUSES_LISTED_MAX = 5;

/** Leaves out what arrives while the question is on the screen. @param {Scope} scope */
async function pinned(scope) {
  if (scope.ids || scope.to) return scope;
  /** @type {Overview} */
  const { now } = await get("/overview");
  return { ...scope, to: now };
}

/** @param {Scope} scope @returns {Promise<boolean>} Whether it was done. */
export async function replay(scope) {
  const items = await pinned(scope);
  /** @type {Replay} */
  const trial = await post("/quarantine/replay", { ...items, dry_run: true });
  const note = h("p.muted", {}, "This was a dry run with the server's present mappings. Nothing has changed yet.");
  const useful = trial.replayed > 0 || trial.readings > 0;
  const title = useful ? `Replay ${plural(trial.items, "item")}?` : "A replay would store nothing";
  if (!(await ask(title, [note, outcome(trial)], useful ? "Replay" : undefined))) return false;
  /** @type {Replay} */
  const done = await post("/quarantine/replay", items);
  refresh();
  await ask(`Replayed ${count(done.replayed)} of ${plural(done.items, "item")}`, outcome(done));
  return true;
}

/** @param {Scope} scope @returns {Promise<boolean>} Whether it was done. */
export async function discard(scope) {
  const items = await pinned(scope);
  /** @type {{items: number}} */
  const trial = await post("/quarantine/discard", { ...items, dry_run: true });
  const note = h("p.muted", {}, "This was a dry run. Discarded items leave the open list, and their bytes are kept.");
  if (!(await ask(`Discard ${plural(trial.items, "item")}?`, note, "Discard"))) return false;
  await post("/quarantine/discard", items);
  return true;
}

/** @param {Replay} result */
function outcome({ replayed, readings, still_refused, causes = [] }) {
  const distinct = [...new Set(causes.map(({ cause }) => cause))].slice(0, CAUSES_LISTED_MAX);
  return [
    facts([
      ["Items that can be read", count(replayed)],
      ["Readings", count(readings)],
      ["Items still refused", count(still_refused)],
    ]),
    distinct.map((cause) => h("p.problem", {}, cause)),
  ];
}
