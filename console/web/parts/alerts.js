import { h } from "../lib/dom.js";
import { count, words } from "../lib/format.js";
import { dateTime, ms } from "../lib/time.js";
import { card, gatewayLink, when } from "./widgets.js";

/** @import { Alert } from "../lib/types.js" */

const SHOWN_MAX = 20;
const GRAVE = new Set(["mismatch", "spool_filling", "disk_filling"]);
const UTC_TIME = /\d{4}-\d\d-\d\dT[\d:.]+Z/g;

/** @param {Alert[]} firing */
export function alerts(firing) {
  return card(
    "Alerts",
    firing.length > 0 && h("span.muted", {}, `${count(firing.length)} firing`),
    firing.length === 0
      ? h("p.muted", {}, "None is firing.")
      : h("ul.alerts", {}, firing.slice(0, SHOWN_MAX).map(entry)),
    firing.length > SHOWN_MAX && h("p.muted", {}, `And ${count(firing.length - SHOWN_MAX)} more.`),
  );
}

/** @param {Alert} alert */
function entry({ alert, gateway, since, summary }) {
  return h(
    "li",
    { key: `${alert} ${gateway}`, class: GRAVE.has(alert) ? "bad" : "warn" },
    h("div", {}, h("strong", {}, words(alert)), gateway && gatewayLink(gateway), when(since)),
    h(
      "p",
      {},
      summary.replace(UTC_TIME, (time) => (Number.isNaN(ms(time)) ? time : dateTime(time))),
    ),
  );
}
