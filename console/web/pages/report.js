import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { dateTime, ms, span } from "../lib/time.js";
import { equation } from "../parts/equation.js";
import { OUTCOMES, outcome, startedBy } from "../parts/reports.js";
import { card, deviceLink, facts, gatewayLink, heading, offsetOf, pager, table } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Params } from "../lib/route.js"
 * @import { Equation, Report } from "../lib/types.js"
 */

const ROWS = 50;
/** @type {[keyof Equation, string][]} */
const PAINTS = [
  ["stored", "stored"],
  ["duplicate", "unchecked"],
  ["retracted", "retracted"],
  ["quarantined", "quarantined"],
  ["waiting", "waiting"],
  ["dropped", "dropped"],
  ["lost", "lost"],
  ["missing", "gateway_offline"],
];

/** @type {Page<Report>} */
export default {
  path: "/report",
  title: "Report",
  under: "/reconciliation",

  load: ({ id = "none" }) => get(`/reconciliations/${encodeURIComponent(id)}`),

  view(report, params) {
    const sums = report.equation;
    const balance =
      sums &&
      equation(
        sums.collected,
        PAINTS.map(([name, paint]) => [name, sums[name], paint]),
      );
    const main = [balance && card("Every reading it has collected", null, balance), differences(report, params)];
    return [
      heading(`Reconciliation of ${report.gateway}`, OUTCOMES[report.outcome][1], outcome(report)),
      h("div.with-side", {}, h("div.stack", {}, main), summary(report)),
    ];
  },
};

/** @param {Report} report @param {Params} params */
function differences(report, params) {
  const shown = report.differences.slice(offsetOf(params), offsetOf(params) + ROWS);
  const list = table(shown, (row) => `${row.device} ${row.from}`, [
    ["Device", ({ device, from, to }) => deviceLink(device, { from, to }), "text"],
    ["Window", (row) => span(row.from, row.to)],
    ["Missing", (row) => count(row.missing), "number"],
    ["Healed", (row) => count(row.healed), "number"],
  ]);
  const content = shown.length > 0 ? list : h("p.muted", {}, "None has been found.");
  return card("Differences", null, content, pager(params, ROWS, report.differences.length));
}

/** @param {Report} report */
function summary(report) {
  const { started_at, finished_at, from, to } = report;
  return card(
    "Summary",
    null,
    facts([
      ["Gateway", gatewayLink(report.gateway)],
      ["Started", dateTime(started_at)],
      ["Started by", startedBy(report)],
      ["Took", finished_at && duration((ms(finished_at) - ms(started_at)) / 1000)],
      ["From", from ? dateTime(from) : "The oldest it holds"],
      ["To", to ? dateTime(to) : "The newest"],
      ["Readings compared", count(report.compared)],
      ["Windows that differ", `${count(report.windows_differing)} of ${count(report.windows)}`],
      ["Missing", count(report.missing)],
      ["Healed", count(report.healed)],
    ]),
  );
}
