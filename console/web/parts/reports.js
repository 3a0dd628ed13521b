// Reconciliations: starting them, and listing their reports.

import { post } from "../lib/api.js";
import { count, words } from "../lib/format.js";
import { dateTime } from "../lib/time.js";
import { act } from "./dialog.js";
import { gatewayLink, link, pill, table } from "./widgets.js";

/** @import { Report } from "../lib/types.js" */

/** @type {Record<Report["outcome"], [import("./widgets.js").Tone, string]>} */
export const OUTCOMES = {
  running: ["info", "The gateway and the store are being compared."],
  matched: ["good", "The store has every reading that was compared."],
  healed: ["good", "The store lacked readings, and the gateway has sent them again."],
  mismatch: ["bad", "The store still lacks readings that the gateway holds."],
  unreachable: ["warn", "The gateway did not answer. Try again when it is online."],
  retired: ["plain", "The gateway is retired, so nothing was compared. This equation is its last."],
};

/** @param {Report} report */
export const outcome = (report) => pill(OUTCOMES[report.outcome][0], words(report.outcome));

/** @param {Report} report */
export const startedBy = ({ trigger, by }) =>
  by ?? { recent: "Schedule (recent)", weekly: "Schedule (weekly)", gap: "A gap" }[trigger] ?? words(trigger);

/** @param {{gateway?: string, from?: string}} scope */
export const reconcile = (scope) => act(() => post("/reconciliations", scope));

/** @param {Report[]} reports */
export function reportList(reports) {
  return table(reports, (report) => report.id, [
    ["Started", ({ id, started_at }) => link("/report", { id }, dateTime(started_at))],
    ["Gateway", (report) => gatewayLink(report.gateway), "text"],
    ["Outcome", outcome],
    ["Started by", startedBy],
    ["Compared", (report) => count(report.compared), "number"],
    ["Missing", (report) => count(report.missing), "number"],
    ["Healed", (report) => count(report.healed), "number"],
  ]);
}
