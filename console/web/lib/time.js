// Times as text, in the zone that was chosen. URLs and the API always get UTC.

import { now } from "./api.js";
import { ABSENT, duration } from "./format.js";
import { settings } from "./settings.js";

/** @typedef {string | number} Time RFC 3339, or milliseconds. */

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const TICK_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 15_000, 30_000],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 4, 7, 14, 30, 61, 91, 182, 365, 1826].map((n) => n * DAY),
];

/** @param {Time} time */
export const ms = (time) => new Date(time).getTime();

/** @param {Time} time */
export const iso = (time) => new Date(time).toISOString().replace(".000Z", "Z");

/** @param {Time} time */
const offset = (time) => (settings.zone === "UTC" ? 0 : -new Date(time).getTimezoneOffset() * MINUTE);

/** As a wall clock shows it: `2026-03-01T12:00:00.000`. @param {Time} time */
export const wall = (time) => new Date(ms(time) + offset(time)).toISOString().slice(0, 23);

/** @param {string} text As `wall` gives it. */
export const fromWall = (text) => ms(settings.zone === "UTC" ? `${text}Z` : text);

/** @param {Time | null | undefined} time @param {boolean} [precise] With milliseconds. */
export function dateTime(time, precise = false) {
  if (time === null || time === undefined) return ABSENT;
  return wall(time)
    .slice(0, precise ? 23 : 19)
    .replace("T", " ");
}

/** @param {Time} from @param {Time} to */
export function span(from, to) {
  const precise = ms(to) - ms(from) < 1000;
  const [start, end] = [dateTime(from, precise), dateTime(to, precise)];
  return `${start} to ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end}`;
}

/** @param {Time | null} time */
export function ago(time) {
  if (time === null) return "never";
  const seconds = Math.round((now() - ms(time)) / 1000);
  if (Math.abs(seconds) < 3) return "just now";
  return seconds > 0 ? `${duration(seconds)} ago` : `in ${duration(-seconds)}`;
}

/** Round times for an axis. @param {number} from @param {number} to @param {number} most */
export function ticks(from, to, most) {
  const step = TICK_STEPS.find((length) => (to - from) / length <= most) ?? (to - from) / most;
  const found = [];
  for (let shown = Math.ceil((from + offset(from)) / step) * step; shown - offset(shown) <= to; shown += step) {
    const at = shown - offset(shown - offset(shown));
    if (at >= from && at <= to) found.push({ at, label: tickLabel(wall(at), step) });
  }
  return found;
}

/** @param {string} text @param {number} step */
function tickLabel(text, step) {
  if (step >= 30 * DAY) return text.slice(0, 10);
  if (step >= DAY || text.endsWith("T00:00:00.000")) {
    return `${Number(text.slice(8, 10))} ${MONTHS[Number(text.slice(5, 7)) - 1]}`;
  }
  return step < 1000 ? text.slice(14) : text.slice(11, step < MINUTE ? 19 : 16);
}
