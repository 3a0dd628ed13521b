import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { completeness, count, duration, plural } from "../lib/format.js";
import { CHECKS, causeLabel } from "../parts/causes.js";
import { noDevices, orderChoice } from "../parts/device-list.js";
import { deviceLink, gatewayLink, heading, offsetOf, pager, search, table, when } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Device } from "../lib/types.js"
 */

const ROWS = 50;

/** @type {Page<{total: number, devices: Device[]}>} */
export default {
  path: "/devices",
  title: "Devices",

  load: (params) =>
    get("/devices", { search: params.search, order: params.order ?? "worst", offset: offsetOf(params), limit: ROWS }),

  view: ({ total, devices }, params) => [
    heading(
      "Devices",
      `${plural(total, "device")}. Counts are for the last 24 hours.`,
      search(params, "Search devices"),
      orderChoice(params),
    ),
    h("section.card", {}, devices.length === 0 ? noDevices(params) : list(devices), pager(params, ROWS, total)),
  ],
};

/** @param {Device[]} devices */
function list(devices) {
  return table(devices, (row) => row.device, [
    ["Device", (row) => deviceLink(row.device), "text"],
    ["Site and group", (row) => [row.site, row.group].filter(Boolean).join(" · ") || null],
    ["Gateway", (row) => gatewayLink(row.gateway)],
    ["Checked by", (row) => CHECKS[row.checked_by]],
    ["Interval", (row) => duration(row.interval_seconds), "number"],
    ["Last reading", (row) => when(row.last), "number"],
    ["Stored", (row) => count(row.stored), "number"],
    ["Missing", (row) => count(row.missing), "number"],
    ["Complete", (row) => (row.checked_by === "nothing" ? null : completeness(row.stored, row.missing)), "number"],
    ["Main cause", (row) => causeLabel(row.cause)],
  ]);
}
