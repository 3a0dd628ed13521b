// The completeness map: a row for each device and a cell for each step of time.
// Neighbouring cells that look alike are one element, so a healthy row costs almost nothing to draw.

import { h, render } from "../lib/dom.js";
import { completeness, count } from "../lib/format.js";
import { href } from "../lib/route.js";
import { ms, span, ticks } from "../lib/time.js";
import { CAUSE_NAMES, CAUSES, CHECKS, causeLabel, swatch } from "./causes.js";
import { around } from "./range.js";

/**
 * @import { Cell, Completeness, Row } from "../lib/types.js"
 * @import { Range } from "./range.js"
 */

/** A cell is filled in quarters, rounded up, so that one missing reading in a million still shows. */
const LEVELS = 4;
/** @type {Record<string, [rows: number, columns: number]>} */
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/** The cell under the pointer or the keyboard. @type {{row: number, column: number} | null} */
let cursor = null;

/** @param {Completeness} map @param {Range} range Passed on to a device's page. */
export function completenessMap(map, range) {
  const columns = map.rows[0]?.cells.length ?? 0;
  const props = {
    style: { "--columns": columns, "--rows": map.rows.length },
    tabindex: 0,
    role: "group",
    "aria-label": "Completeness by device and time. The arrow keys move, and Enter opens the device.",
    ...interaction(map, columns),
  };
  const rows = map.rows.map((device) => row(device, range));
  return h("div.map", props, axis(map), h("div.rows", {}, rows), h("div.overlay", { "aria-live": "polite" }));
}

export function legend() {
  const paints = [swatch("stored", "Complete"), CAUSE_NAMES.map(causeLabel), causeLabel("retracted")];
  return h("div.legend", {}, paints, swatch("unchecked", CHECKS.nothing), swatch("idle", "Nothing due"));
}

/** @param {Completeness} map */
function axis(map) {
  const [from, to] = [ms(map.from), ms(map.to)];
  const marks = ticks(from, to, innerWidth < 700 ? 3 : 8).map(({ at, label }) =>
    h("span", { style: { left: `${(100 * (at - from)) / (to - from)}%` } }, label),
  );
  return h("div.line.axis", { "aria-hidden": "true" }, h("span"), h("div", {}, marks), h("span"));
}

/** @param {Row} row @param {Range} range */
function row({ device, cells, stored, missing, checked_by }, range) {
  const unchecked = checked_by === "nothing";
  const blocks = runs(cells, unchecked).map(({ paint, level, length }) =>
    h("i", { style: { "flex-grow": length, "--level": level / LEVELS }, "data-paint": paint }),
  );
  return h(
    "div.line",
    { key: device },
    h("a", { href: href("/device", { device, ...range }), title: device, tabindex: -1 }, device),
    h("div.cells", {}, blocks),
    h("span.share", { class: missing > 0 && "short" }, unchecked && !missing ? "?" : completeness(stored, missing)),
  );
}

/** @param {Cell[]} cells @param {boolean} unchecked */
function runs(cells, unchecked) {
  /** @type {{paint: string, level: number, length: number}[]} */
  const found = [];
  for (const [stored, missing, cause, retracted] of cells) {
    const whole = stored === 0 ? "idle" : unchecked ? "unchecked" : "stored";
    const paint = missing > 0 ? (cause ?? "lost") : retracted > 0 ? "retracted" : whole;
    const absent = missing || retracted;
    const level = absent > 0 ? Math.ceil((LEVELS * absent) / (stored + absent)) : LEVELS;
    const last = found.at(-1);
    if (last?.paint === paint && last.level === level) last.length += 1;
    else found.push({ paint, level, length: 1 });
  }
  return found;
}

/** @param {Completeness} map @param {number} column @returns {[number, number]} */
function timesOf(map, column) {
  const from = ms(map.from) + column * map.step_seconds * 1000;
  return [from, from + map.step_seconds * 1000];
}

/** @param {Completeness} map @param {number} columns */
function interaction(map, columns) {
  /** @typedef {{currentTarget: HTMLElement, target: HTMLElement}} OnMap */
  /** @param {HTMLElement} element @param {typeof cursor} cell */
  const point = (element, cell) => {
    cursor = cell;
    drawCursor(element, map);
  };
  const open = () => {
    const device = cursor && map.rows[cursor.row]?.device;
    if (cursor && device) location.hash = href("/device", { device, ...around(...timesOf(map, cursor.column)) });
  };
  /** @param {number} index @param {number} length */
  const within = (index, length) => Math.max(0, Math.min(index, length - 1));
  /** @param {MouseEvent & OnMap} event */
  const follow = ({ currentTarget, target, clientX }) => {
    const cells = target.closest(".cells");
    if (!cells) return point(currentTarget, null);
    const { left, width } = cells.getBoundingClientRect();
    const row = [...currentTarget.querySelectorAll(".cells")].indexOf(cells);
    point(currentTarget, { row, column: within(Math.floor(((clientX - left) / width) * columns), columns) });
  };
  return {
    draw: (/** @type {HTMLElement} */ element) => drawCursor(element, map),
    dispose: (/** @type {HTMLElement} */ element) => point(element, null),
    onmousemove: follow,
    onmouseleave: (/** @type {OnMap} */ event) => point(event.currentTarget, null),
    onblur: (/** @type {OnMap} */ event) => point(event.currentTarget, null),
    onclick: (/** @type {MouseEvent & OnMap} */ event) => {
      follow(event);
      open();
    },
    onkeydown: (/** @type {KeyboardEvent & OnMap} */ event) => {
      if (event.key === "Enter") open();
      if (event.key === "Escape") point(event.currentTarget, null);
      const move = MOVES[event.key];
      if (!move || event.altKey) return;
      event.preventDefault();
      const row = cursor ? within(cursor.row + move[0], map.rows.length) : 0;
      point(event.currentTarget, { row, column: within(cursor ? cursor.column + move[1] : columns, columns) });
      event.currentTarget.querySelector(".cursor")?.scrollIntoView({ block: "nearest" });
    },
  };
}

/** @param {HTMLElement} element @param {Completeness} map */
function drawCursor(element, map) {
  const overlay = /** @type {HTMLElement} */ (element.querySelector(".overlay"));
  const row = cursor && map.rows[cursor.row];
  const cell = cursor && row?.cells[cursor.column];
  if (!cursor || !row || !cell) return render(overlay);
  const origin = element.getBoundingClientRect();
  const box = element.querySelectorAll(".cells")[cursor.row].getBoundingClientRect();
  const width = box.width / row.cells.length;
  const place = { left: box.left - origin.left + cursor.column * width, top: box.top - origin.top };
  const sizes = Object.entries({ ...place, width, height: box.height }).map(([name, size]) => [name, `${size}px`]);
  const sides = [cursor.column > row.cells.length / 2 && "leftward", box.top > innerHeight / 2 && "upward"];
  const tip = h(
    "div.tip",
    { class: sides.filter(Boolean).join(" ") },
    describe(row, cell, timesOf(map, cursor.column)),
  );
  render(overlay, h("div.cursor", { style: Object.fromEntries(sizes) }, tip));
}

/** @param {Row} row @param {Cell} cell @param {[number, number]} times */
function describe(row, [stored, missing, cause, retracted], times) {
  return [
    h("strong", {}, row.device),
    h("span.muted", {}, span(...times)),
    stored + missing + retracted === 0
      ? swatch("idle", "Nothing was due")
      : swatch("stored", `${count(stored)} stored`),
    missing > 0 && swatch(cause ?? "lost", `${count(missing)} ${CAUSES[cause ?? "lost"].where}`),
    retracted > 0 && swatch("retracted", `${count(retracted)} retracted`),
    row.checked_by !== "sequence" &&
      h("span.muted", {}, row.checked_by === "time" ? "Checked by time only" : CHECKS.nothing),
  ];
}
