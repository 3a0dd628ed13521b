import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { gatewayTerms, shareBar } from "../parts/equation.js";
import { gatewayState, outlook } from "../parts/gateway-state.js";
import { empty, gatewayLink, heading, offsetOf, pager, search, table, when } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Gateway } from "../lib/types.js"
 */

const ROWS = 50;

/** @type {Page<{gateways: Gateway[]}>} */
export default {
  path: "/gateways",
  title: "Gateways",

  load: () => get("/gateways"),

  view({ gateways }, params) {
    const found = gateways
      .filter(({ gateway }) => gateway.toLowerCase().includes(params.search?.toLowerCase() ?? ""))
      .sort((a, b) => rank(a) - rank(b) || a.gateway.localeCompare(b.gateway));
    const shown = found.slice(offsetOf(params), offsetOf(params) + ROWS);
    const none = gateways.length > 0 ? empty("No gateway matches") : noGateways();
    return [
      heading(
        "Gateways",
        "Where each gateway's readings are, as of its last heartbeat.",
        search(params, "Search gateways"),
      ),
      h("section.card", {}, shown.length > 0 ? list(shown) : none, pager(params, ROWS, found.length)),
    ];
  },
};

/** Those that need attention come first. @param {Gateway} gateway */
const rank = ({ online, retired_at }) => (retired_at ? 2 : Number(online));

function noGateways() {
  return empty(
    "No gateway has been heard",
    "A gateway keeps each reading on disk until the store has it, and makes gaps exact. Start one beside your devices:",
    h("code", {}, "gapless-edge run --id NAME --spool DIR --broker mqtt://HOST:PORT --stdin"),
  );
}

/** @param {Gateway[]} gateways */
function list(gateways) {
  return table(gateways, (row) => row.gateway, [
    ["Gateway", (row) => gatewayLink(row.gateway), "text"],
    ["State", gatewayState],
    ["Heard", (row) => when(row.heard_at)],
    ["Devices", (row) => count(row.devices), "number"],
    ["Collected", (row) => count(row.collected), "number"],
    ["= Acknowledged", (row) => count(row.acknowledged), "number"],
    ["+ Waiting", (row) => count(row.waiting), "number"],
    ["+ Dead", (row) => count(row.dead), "number"],
    ["+ Dropped", (row) => count(row.dropped), "number"],
    ["+ Lost", (row) => count(row.lost), "number"],
    ["Shares", (row) => shareBar(gatewayTerms(row))],
    ["Backlog", outlook],
  ]);
}
