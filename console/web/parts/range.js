// Choosing a stretch of time. It is the parameters `from` and `to`, in any form that the API takes.

import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go } from "../lib/route.js";
import { fromWall, iso, ms, span, wall } from "../lib/time.js";
import { ask } from "./dialog.js";
import { field } from "./widgets.js";

/**
 * @import { Params } from "../lib/route.js"
 * @import { Time } from "../lib/time.js"
 * @typedef {{from?: string, to?: string}} Range
 * @typedef {{first: string | null, last: string | null}} Extent
 */

const PRESET_MINUTES = { "5m": 5, "15m": 15, "1h": 60, "6h": 360, "24h": 1440, "7d": 10_080, "30d": 43_200 };

/**
 * What the URL asks for, or else the shortest range, up to a day, that holds all there is.
 * @param {Params} params @param {string | null} first @returns {Range}
 */
export function chosenRange({ from, to }, first) {
  if (from || to) return { from, to };
  const minutes = Math.min(first ? (now() - ms(first)) / 60_000 : 1440, 1440);
  return { from: Object.entries(PRESET_MINUTES).find(([, length]) => length >= minutes)?.[0] };
}

/** A stretch with some of its surroundings. @param {Time} from @param {Time} to @returns {Range} */
export function around(from, to) {
  const margin = Math.max((ms(to) - ms(from)) / 2, 1000);
  return { from: iso(ms(from) - margin), to: iso(ms(to) + margin) };
}

/** @param {Range} range @param {{from: string, to: string}} shown What the server made of it. */
export function rangePicker(range, shown) {
  const preset = !range.to && Object.keys(PRESET_MINUTES).find((name) => name === range.from);
  /** @param {string} text @param {boolean} pressed @param {() => unknown} onclick */
  const button = (text, pressed, onclick) => h("button", { "aria-pressed": String(pressed), onclick }, text);
  return h(
    "div.segments",
    { role: "group", "aria-label": "Time range" },
    Object.keys(PRESET_MINUTES).map((from) => button(from, from === preset, () => go({ from, to: null }))),
    button("Custom", !preset, () => askForRange(shown)),
  );
}

/** Its text is read with `fromWall`. @param {string} label @param {string} name @param {string} [time] */
export const timeField = (label, name, time) =>
  field(label, { type: "datetime-local", step: 1, required: true, name, value: time && wall(time).slice(0, 19) });

/** @param {{from: string, to: string}} shown */
async function askForRange({ from, to }) {
  const fields = await ask("Choose a range", [timeField("From", "from", from), timeField("To", "to", to)], "Show");
  if (fields) go({ from: iso(fromWall(fields.from)), to: iso(fromWall(fields.to)) });
}

/** Moving and zooming without a mouse. @param {{from: string, to: string}} shown */
export function rangeSteps(shown) {
  const [from, to] = [ms(shown.from), ms(shown.to)];
  /** @param {string} label @param {string} sign @param {number} start @param {number} end In lengths of the range. */
  const step = (label, sign, start, end) => {
    const onclick = () => go({ from: iso(from + start * (to - from)), to: iso(from + end * (to - from)) });
    return h("button", { "aria-label": label, title: label, onclick }, sign);
  };
  const zooms = [step("Zoom out", "−", -0.5, 1.5), step("Zoom in", "+", 0.25, 0.75)];
  return h("div.segments", {}, step("Earlier", "‹", -0.5, 0.5), zooms, step("Later", "›", 0.5, 1.5));
}

/** Offers the range of the data, if none of it is in view. @param {Extent} extent @param {{from: string, to: string}} shown */
export function dataElsewhere({ first, last }, shown) {
  if (!first || !last || (ms(last) >= ms(shown.from) && ms(first) < ms(shown.to))) return null;
  const onclick = () => go({ from: iso(first), to: iso(ms(last) + 1000) });
  const text = `Every reading is ${ms(last) < ms(shown.from) ? "older" : "newer"} than this range.`;
  return h("div.notice", {}, text, h("button.primary", { onclick }, `Show ${span(first, last)}`));
}
