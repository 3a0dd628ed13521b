// Deleting a stretch of readings, and retiring a gateway. Each asks why, makes a dry run, and then asks again.

import { now, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { dateTime, iso, ms, span } from "../lib/time.js";
import { ask } from "./dialog.js";
import { around } from "./range.js";
import { card, facts, field, link, table } from "./widgets.js";

/**
 * @import { Deletion } from "../lib/types.js"
 * @import { Range } from "./range.js"
 */

const DELETIONS_LISTED_MAX = 50;
const UTC_TIME = /^\d{4}-.+Z$/;

/** @param {string} title @param {string} note */
async function askWhy(title, note) {
  const reason = field("Reason", { name: "reason", required: true, maxlength: 500 });
  return (await ask(title, [h("p", {}, note), reason], "Dry run"))?.reason;
}

/** @param {string} device @param {Range} chosen @param {{from: string, to: string}} shown */
export async function deleteRange(device, chosen, shown) {
  // A chart widens its range to whole steps, which must not widen a deletion. Nor may the time spent answering.
  const exact = (/** @type {"from" | "to"} */ end) => ms(chosen[end]?.match(UTC_TIME)?.[0] ?? shown[end]);
  const [from, to] = [iso(exact("from")), iso(Math.min(exact("to"), now()))];
  const reason = await askWhy(
    "Delete this range",
    `Every reading of ${device} from ${span(from, to)}, with all its values.`,
  );
  if (!reason) return;
  const deletion = { device, from, to, reason };
  /** @type {{readings: number, first: string | null, last: string | null}} */
  const { readings, first, last } = await post("/deletions", { ...deletion, dry_run: true });
  const note =
    "This was a dry run. Deleting cannot be undone. Whatever comes for this range later is dropped, unless imported.";
  const outcome = facts([
    ["Device", device],
    ["First reading", dateTime(first)],
    ["Last reading", dateTime(last)],
    ["Reason", reason],
  ]);
  const title = `Delete ${plural(readings, "reading")}?`;
  if (await ask(title, [h("p.problem", {}, note), outcome], "Delete")) await post("/deletions", deletion);
}

/** @param {string} gateway */
export async function retire(gateway) {
  const reason = await askWhy("Retire this gateway", `This gives ${gateway} up for dead, and ends its alerts.`);
  if (!reason) return;
  /** @type {Record<"collected" | "acknowledged" | "quarantined" | "dropped" | "lost", number>} */
  const trial = await post("/gateways/retire", { gateway, reason, dry_run: true });
  const note =
    "This was a dry run, with the counts of its last heartbeat. What it still held will count as lost, as will " +
    "what its devices were due to send until now. If it is ever heard again, it is back.";
  const outcome = facts([
    ["Collected", count(trial.collected)],
    ["Acknowledged", count(trial.acknowledged)],
    ["Quarantined", count(trial.quarantined)],
    ["Dropped", count(trial.dropped)],
    ["Lost", count(trial.lost)],
  ]);
  if (await ask(`Retire ${gateway}?`, [h("p.muted", {}, note), outcome], "Retire")) {
    await post("/gateways/retire", { gateway, reason });
  }
}

/** @param {string} device By its present name. @param {Deletion[]} deletions Of any time, newest first. */
export function deletionList(device, deletions) {
  if (deletions.length === 0) return null;
  const listed = deletions.slice(0, DELETIONS_LISTED_MAX);
  return card(
    "Retracted",
    deletions.length > listed.length &&
      h("span.muted", {}, `The newest ${listed.length} of ${count(deletions.length)}`),
    table(listed, (row) => `${row.device} ${row.at}`, [
      ["Range", ({ from, to }) => link("/device", { device, ...around(from, to) }, span(from, to))],
      ["Readings", (row) => count(row.readings), "number"],
      ["Reason", (row) => row.reason, "text"],
      ["Deleted by", (row) => row.by],
      ["When", (row) => dateTime(row.at)],
    ]),
  );
}
