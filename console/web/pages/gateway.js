import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, compact, count, duration, words } from "../lib/format.js";
import { dateTime, span } from "../lib/time.js";
import { retire } from "../parts/corrections.js";
import { act } from "../parts/dialog.js";
import { equation, gatewayTerms } from "../parts/equation.js";
import { GAPS_LISTED_MAX, gapList } from "../parts/gaps.js";
import { gatewayState, outlook } from "../parts/gateway-state.js";
import { around } from "../parts/range.js";
import { reconcile, reportList } from "../parts/reports.js";
import { card, deviceLink, facts, heading, link, operatorButton, table, when } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Gaps, Gateway, Loss, Report } from "../lib/types.js"
 */

const LOSSES_LISTED_MAX = 100;

/** @type {Page<[Gateway & {losses: Loss[]}, Gaps, {reports: Report[]}]>} */
export default {
  path: "/gateway",
  title: "Gateway",
  under: "/gateways",

  load: ({ gateway }) =>
    Promise.all([
      get("/gateway", { gateway }),
      get("/gaps", { gateway, limit: GAPS_LISTED_MAX }),
      get("/reconciliations", { gateway, limit: 5 }),
    ]),

  view([about, gaps, { reports }]) {
    const { gateway, online, retired_at } = about;
    const main = [
      card("Every reading it has collected", null, equation(about.collected, gatewayTerms(about))),
      lossList(about.losses),
      gapList(gaps, "None in the last 24 hours.", true),
      card("Reconciliations", null, reports.length > 0 ? reportList(reports) : h("p.muted", {}, "None has run yet.")),
    ];
    return [
      heading(
        gateway,
        [
          retired_at && `It was retired at ${dateTime(retired_at)}. `,
          "Its figures are from its last heartbeat, ",
          when(about.heard_at),
          ".",
        ],
        gatewayState(about),
        !online && !retired_at && operatorButton("Retire", () => act(() => retire(gateway))),
        operatorButton("Reconcile now", () => reconcile({ gateway })),
      ),
      h("div.with-side", {}, h("div.stack", {}, main), h("div.stack", {}, backlog(about), agent(about))),
    ];
  },
};

/** @param {Gateway} about */
function backlog(about) {
  return card(
    "Backlog",
    null,
    facts([
      ["Waiting", count(about.waiting)],
      ["Outlook", outlook(about)],
      ["Oldest", duration(about.oldest_unconfirmed_seconds)],
      ["Backfill", `${compact(about.backfill_rate)} a second`],
      ["Retries", `${compact(about.retry_rate)} a second`],
      ["Unconfirmed on disk", bytes(about.unconfirmed_bytes)],
      ["Spool", `${bytes(about.disk_bytes)} of ${bytes(about.disk_bytes_max)}`],
      ["Thinned (in dropped)", count(about.thinned)],
      ["Refused by a full spool", count(about.refused)],
    ]),
  );
}

/** @param {Gateway} about */
function agent(about) {
  const { clock_ahead_ms: ahead, receipt_latency_ms: latency } = about;
  return card(
    "Agent",
    null,
    facts([
      ["Devices", link("/devices", { search: about.gateway }, count(about.devices))],
      ["Version", about.version],
      ["Running for", duration(about.uptime_seconds)],
      ["Restarts", count(about.restarts)],
      ["Receipts take", latency === null ? null : duration(latency / 1000)],
      ["Sent", bytes(about.link_bytes_sent)],
      ["Received", bytes(about.link_bytes_received)],
      ["Clock", ahead === null ? null : `${duration(Math.abs(ahead) / 1000)} ${ahead < 0 ? "behind" : "ahead"}`],
    ]),
  );
}

/** @param {Loss[]} losses */
function lossList(losses) {
  if (losses.length === 0) return card("Losses", null, h("p.muted", {}, "It has reported none."));
  const listed = losses.toSorted((a, b) => b.to.localeCompare(a.to)).slice(0, LOSSES_LISTED_MAX);
  return card(
    "Losses",
    losses.length > listed.length && h("span.muted", {}, `The newest ${listed.length} of ${count(losses.length)}`),
    table(listed, (loss) => `${loss.kind} ${loss.device} ${loss.from}`, [
      ["Device", (loss) => (loss.device ? deviceLink(loss.device, around(loss.from, loss.to)) : "Unknown"), "text"],
      ["When", (loss) => span(loss.from, loss.to)],
      ["Readings", (loss) => count(loss.count), "number"],
      ["How", (loss) => words(loss.kind)],
    ]),
  );
}
