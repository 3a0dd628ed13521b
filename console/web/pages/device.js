import { download, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { ABSENT, completeness, count, duration, plural, words } from "../lib/format.js";
import { dateTime, ms, span } from "../lib/time.js";
import { CAUSE_NAMES, CHECKS, causeLabel, swatch } from "../parts/causes.js";
import { valueCharts } from "../parts/chart.js";
import { deleteRange, deletionList } from "../parts/corrections.js";
import { act } from "../parts/dialog.js";
import { gapList } from "../parts/gaps.js";
import { chosenRange, dataElsewhere, rangePicker, rangeSteps } from "../parts/range.js";
import {
  card,
  empty,
  facts,
  gatewayLink,
  heading,
  operatorButton,
  pill,
  search,
  table,
  when,
} from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Params } from "../lib/route.js"
 * @import { Conflict, Deletion, DeviceDetail, Gaps, Reading, Series } from "../lib/types.js"
 * @import { Range } from "../parts/range.js"
 * @typedef {{about: DeviceDetail, series: Series, gaps: Gaps, deletions: Deletion[], range: Range}} Data
 */

const CHARTS_MAX = 12;
const VALUES_LISTED_MAX = 100;
const CONFLICTS_MAX = 50;

/** @type {Page<Data, {conflicts: Conflict[]}>} */
export default {
  path: "/device",
  title: "Device",
  under: "/devices",

  async load(params) {
    const { device } = params;
    /** @type {DeviceDetail} */
    const about = await get("/device", { device });
    const range = chosenRange(params, about.first);
    /** @type {[Series, Gaps, {deletions: Deletion[]}]} */
    const [series, gaps, { deletions }] = await Promise.all([
      get("/series", { device, ...range }),
      get("/gaps", { device, ...range }),
      get("/deletions", { device }),
    ]);
    return { about, series, gaps, deletions, range };
  },

  loadMore: ({ about, range }) => get("/conflicts", { device: about.device, ...range, limit: CONFLICTS_MAX }),

  view(data, params, more) {
    const { about, series, gaps, deletions, range } = data;
    const { device } = about;
    const csv = () =>
      act(() => download("/export", { device, from: range.from ?? series.from, to: range.to }, `${device}.csv`));
    const tools = [
      rangePicker(range, series),
      rangeSteps(series),
      h("button", { onclick: csv }, "Download CSV"),
      operatorButton("Delete range", () => act(() => deleteRange(device, range, series))),
    ];
    const noGaps =
      about.checked_by === "nothing"
        ? "This device has no interval and no gateway, so a gap cannot be seen."
        : "None in this range.";
    const lists = [gapList(gaps, noGaps, false), deletionList(device, deletions), conflictList(more?.conflicts)];
    return [
      heading(device, span(series.from, series.to), tools),
      h(
        "div.with-side",
        {},
        h("div.stack", {}, values(data, params), lists),
        h("div.stack", {}, latest(about.latest, params), summary(about)),
      ),
    ];
  },
};

/** @param {string[]} names @param {Params} params */
const matching = (names, params) =>
  names.filter((name) => name.toLowerCase().includes(params.search?.toLowerCase() ?? ""));

/** @param {Data} data @param {Params} params */
function values({ about, series, gaps, deletions }, params) {
  const all = Object.keys(series.values);
  const names = matching(all, params);
  const causes = CAUSE_NAMES.filter((cause) => gaps.gaps.some((gap) => gap.cause === cause));
  const retracted = deletions
    .filter(({ from, to }) => ms(from) < ms(series.to) && ms(to) > ms(series.from))
    .map(({ from, to }) => ({ from, to, cause: /** @type {const} */ ("retracted") }));
  const legend = [
    swatch("mean", "Mean"),
    swatch("band", `Minimum to maximum of each ${duration(series.step_seconds)}`),
    series.backfilled.length > 0 && swatch("backfilled", "Backfilled"),
    causes.map(causeLabel),
    retracted.length > 0 && causeLabel("retracted"),
  ];
  const notes = [
    "Drag across a chart to zoom in.",
    series.partial && "The device has too many values to chart them all. The CSV has every one.",
    names.length > CHARTS_MAX &&
      `These are the first ${CHARTS_MAX} of ${count(names.length)} values: search for another.`,
    gaps.total > gaps.gaps.length &&
      `Only the newest ${plural(gaps.gaps.length, "gap")} are shaded: zoom in for the rest.`,
  ];
  const charts = valueCharts(series, names.slice(0, CHARTS_MAX), [...gaps.gaps, ...retracted]);
  return card(
    "Values",
    (all.length > CHARTS_MAX || params.search) && search(params, "Search values"),
    names.length > 0
      ? h("div.stack", {}, h("div.legend", {}, legend), charts, h("p.muted", {}, notes.filter(Boolean).join(" ")))
      : (dataElsewhere(about, series) ??
          empty(all.length > 0 ? "No value matches" : "There are no numbers to chart in this range")),
  );
}

/** @param {Reading} reading @param {string} name */
function shownValue(reading, name) {
  const [value, quality] = [reading.values, reading.quality ?? {}].map((all) =>
    Object.hasOwn(all, name) ? all[name] : null,
  );
  return [String(value ?? ABSENT), quality && [" ", pill(quality === "bad" ? "bad" : "warn", words(String(quality)))]];
}

/** @param {Reading | null} reading @param {Params} params */
function latest(reading, params) {
  if (!reading) return card("Latest values", null, h("p.muted", {}, "No reading is stored."));
  const names = matching(Object.keys({ ...reading.values, ...reading.quality }), params);
  return card(
    "Latest values",
    h("span.muted", {}, when(reading.collected_at)),
    facts(names.slice(0, VALUES_LISTED_MAX).map((name) => [name, shownValue(reading, name)])),
    names.length > VALUES_LISTED_MAX && h("p.muted", {}, `And ${count(names.length - VALUES_LISTED_MAX)} more.`),
  );
}

/** @param {DeviceDetail} about */
function summary(about) {
  const { checked_by, interval_seconds, stored, missing } = about;
  return card(
    "About",
    null,
    facts([
      ["Complete, 24 h", checked_by === "nothing" ? null : completeness(stored, missing)],
      ["Stored, 24 h", count(stored)],
      ["Missing, 24 h", count(missing)],
      ["Retracted, 24 h", count(about.retracted)],
      ["Checked by", CHECKS[checked_by]],
      ["Interval", interval_seconds === null ? null : `${duration(interval_seconds)}, ${about.interval_source}`],
      ["Gateway", gatewayLink(about.gateway)],
      ["Site", about.site || null],
      ["Group", about.group || null],
      ["First reading", dateTime(about.first)],
      ["Last reading", dateTime(about.last)],
    ]),
  );
}

/** @param {Conflict[] | undefined} conflicts */
function conflictList(conflicts) {
  if (!conflicts?.length)
    return card("Conflicts", null, h("p.muted", {}, conflicts ? "None in this range." : "Looking…"));
  const rows = conflicts.flatMap((conflict) => conflict.names.map((name) => ({ ...conflict, name })));
  return card(
    "Conflicts",
    conflicts.length >= CONFLICTS_MAX && h("span.muted", {}, `The first ${CONFLICTS_MAX}`),
    h("p.muted", {}, "These readings give one value differently at one instant. All of them are kept."),
    table(rows, (row) => `${row.collected_at} ${row.name}`, [
      ["Time", (row) => dateTime(row.collected_at, true)],
      ["Value", (row) => row.name, "text"],
      [
        "Given as",
        (row) => row.readings.map((reading, at) => [at > 0 && " · ", shownValue(reading, row.name)]),
        "text",
      ],
    ]),
  );
}
