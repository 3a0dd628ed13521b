import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { reconcile, reportList } from "../parts/reports.js";
import { choice, empty, heading, operatorButton } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Gateway, Report } from "../lib/types.js"
 */

const REPORTS_MAX = 50;

/** @type {Page<[{reports: Report[]}, {gateways: Gateway[]}]>} */
export default {
  path: "/reconciliation",
  title: "Reconciliation",

  load: ({ gateway }) => Promise.all([get("/reconciliations", { gateway, limit: REPORTS_MAX }), get("/gateways")]),

  view([{ reports }, { gateways }], params) {
    /** @type {[string, string][]} */
    const names = gateways.map(({ gateway }) => [gateway, gateway]);
    const start = () => reconcile({ gateway: params.gateway, from: params.from });
    const advice =
      gateways.length > 0
        ? "They run by themselves, or you can start one now."
        : "It needs a gateway, and none has been heard.";
    return [
      heading(
        "Reconciliation",
        "Compares what each gateway holds with what the store has, and has the difference sent again.",
        choice(params, "gateway", "Gateway", [["", "Every gateway"], ...names]),
        choice(params, "from", "Readings to compare", [
          ["", "All it holds"],
          ["1h", "Last hour"],
          ["24h", "Last 24 hours"],
          ["7d", "Last 7 days"],
        ]),
        operatorButton("Reconcile now", start, { primary: true, disabled: gateways.length === 0 }),
      ),
      h(
        "section.card",
        {},
        reports.length > 0 ? reportList(reports) : empty("No reconciliation has run yet", advice),
        reports.length >= REPORTS_MAX && h("p.muted", {}, `These are the newest ${REPORTS_MAX}.`),
      ),
    ];
  },
};
