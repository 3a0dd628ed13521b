import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { span } from "../lib/time.js";
import { alerts } from "../parts/alerts.js";
import { noDevices, orderChoice } from "../parts/device-list.js";
import { completenessMap, legend } from "../parts/map.js";
import { chosenRange, dataElsewhere, rangePicker } from "../parts/range.js";
import { backlog, remember } from "../parts/stages.js";
import { verdict } from "../parts/verdict.js";
import { card, offsetOf, pager, search } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Completeness, Overview } from "../lib/types.js"
 * @import { Range } from "../parts/range.js"
 */

const ROWS = 50;

/** @type {Page<{overview: Overview, map: Completeness, range: Range}>} */
export default {
  path: "/",
  title: "Overview",

  async load(params) {
    /** @type {Overview} */
    const overview = await get("/overview");
    remember(overview.stages);
    const range = chosenRange(params, overview.first);
    const rows = { search: params.search, order: params.order ?? "worst", offset: offsetOf(params), limit: ROWS };
    return {
      overview,
      range,
      map: await get("/completeness", { ...range, ...rows, columns: innerWidth < 700 ? 32 : 100 }),
    };
  },

  view({ overview, map, range }, params) {
    const caption = `${span(map.from, map.to)}. A cell is ${duration(map.step_seconds)}.`;
    const completeness = card(
      "Completeness",
      [search(params, "Search devices"), orderChoice(params), rangePicker(range, map)],
      dataElsewhere(overview, map),
      map.rows.length === 0 ? noDevices(params) : h("div.stack", {}, legend(), completenessMap(map, range)),
      h("div.row.apart", {}, map.rows.length > 0 && h("span.muted", {}, caption), pager(params, ROWS, map.total)),
    );
    const side = h("div.stack", {}, backlog(overview.stages), alerts(overview.alerts));
    return [verdict(overview), h("div.with-side", {}, completeness, side)];
  },
};
