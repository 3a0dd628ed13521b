// One value over time: its mean as a line inside the band from its minimum to its maximum.
// The line breaks only at a gap or a deletion, so a device that reports less often than the chart's step still has one.

import { h, render } from "../lib/dom.js";
import { compact, measure } from "../lib/format.js";
import { go } from "../lib/route.js";
import { dateTime, iso, ms, ticks } from "../lib/time.js";
import uPlot from "../vendor/uplot.js";
import { CAUSE_NAMES, causeLabel } from "./causes.js";

/**
 * @import { Cause, Series } from "../lib/types.js"
 * @typedef {{from: number, to: number, cause: Cause | "retracted"}} Shade
 * @typedef {{from: number, to: number, shades: Shade[], backfilled: number[][], colours: Record<string, string>}} Scene
 * @typedef {{plot: uPlot, scene: Scene, resizing: ResizeObserver}} Chart
 */

const DRAG_PIXELS_MIN = 5;
/** @type {WeakMap<Element, Chart>} */
const charts = new WeakMap();

/** @param {Series} series @param {string[]} names @param {{from: string, to: string, cause: Shade["cause"]}[]} holes */
export function valueCharts(series, names, holes) {
  /** @type {Scene} */
  const scene = {
    from: ms(series.from),
    to: ms(series.to),
    shades: holes.map(({ from, to, cause }) => ({ from: ms(from), to: ms(to), cause })),
    backfilled: series.backfilled.map(({ from, to }) => [ms(from), ms(to)]),
    colours: themeColours(),
  };
  return names.map((name) => {
    const draw = (/** @type {HTMLElement} */ element) => update(element, scene, columns(series, name, scene.shades));
    const plot = h("div.plot", { draw, dispose, role: "img", "aria-label": `A chart of ${name}` });
    return h("figure.chart", { key: name }, h("figcaption", {}, h("strong", {}, name), h("span.readout")), plot);
  });
}

/** A canvas cannot use CSS variables, so they are resolved through an element. */
function themeColours() {
  const probe = document.body.appendChild(document.createElement("i"));
  const colours = ["accent", "muted", "rule", "backfilled", "retracted", ...CAUSE_NAMES].map((name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  });
  probe.remove();
  return Object.fromEntries(colours);
}

/** @param {string} colour As `rgb(…)`. @param {number} opacity */
const faint = (colour, opacity) => colour.replace(")", `, ${opacity})`);

/** @param {Series} series @param {string} name @param {Shade[]} shades @returns {uPlot.AlignedData} */
function columns({ times_ms, values, step_seconds }, name, shades) {
  const { min, mean, max } = values[name];
  const finite = (/** @type {unknown} */ value) =>
    value !== null && Number.isFinite(Number(value)) ? Number(value) : null;
  const inGap = (/** @type {number} */ time) =>
    shades.some(({ from, to }) => time + step_seconds * 1000 > from && time < to);
  const steps = [...times_ms.keys()].filter((step) => mean[step] !== null || inGap(times_ms[step]));
  const column = (/** @type {unknown[]} */ all) => steps.map((step) => finite(all[step]));
  return [steps.map((step) => times_ms[step]), column(max), column(min), column(mean)];
}

/** @param {HTMLElement} element @param {Scene} scene @param {uPlot.AlignedData} data */
function update(element, scene, data) {
  const chart = charts.get(element);
  if (chart) {
    chart.scene = scene;
    chart.plot.setData(data);
    return;
  }
  const size = () => ({ width: element.clientWidth, height: element.clientHeight });
  const plot = new uPlot({ ...size(), ...options(element, () => charts.get(element)?.scene ?? scene) }, data, element);
  const resizing = new ResizeObserver(() => plot.setSize(size()));
  resizing.observe(element);
  charts.set(element, { plot, scene, resizing });
}

/** @param {HTMLElement} element */
function dispose(element) {
  charts.get(element)?.resizing.disconnect();
  charts.get(element)?.plot.destroy();
}

/** @param {HTMLElement} element @param {() => Scene} scene @returns {Omit<uPlot.Options, "width" | "height">} */
function options(element, scene) {
  const { fontSize, fontFamily } = getComputedStyle(element);
  const em = Number.parseFloat(fontSize);
  const marks = (/** @type {uPlot} */ plot) => ticks(scene().from, scene().to, Math.max(plot.width / (9 * em), 2));
  const grid = { stroke: () => scene().colours.rule, width: 1 };
  const axis = {
    stroke: () => scene().colours.muted,
    font: `${Math.round(em)}px ${fontFamily}`,
    grid,
    ticks: { show: false },
  };
  const edge = { width: 0, points: { show: false } };
  const accent = () => scene().colours.accent;
  return {
    legend: { show: false },
    padding: [8, 2 * em, 0, 0],
    cursor: { y: false, sync: { key: "device" }, drag: { setScale: false }, bind: { dblclick: () => null } },
    scales: { x: { time: false, range: () => [scene().from, scene().to] }, y: { range: valueRange } },
    axes: [
      {
        ...axis,
        size: 2.2 * em,
        splits: (plot) => marks(plot).map(({ at }) => at),
        values: (plot) => marks(plot).map(({ label }) => label),
      },
      {
        ...axis,
        size: 5 * em,
        space: 2.4 * em,
        values: (_, splits) => splits.map((n) => (Math.abs(n) < 1e6 ? measure(n) : compact(n))),
      },
    ],
    series: [{}, edge, edge, { stroke: accent, width: 1.5, points: { size: 4, fill: accent, filter: lonePoints } }],
    bands: [{ series: [1, 2], fill: () => faint(accent(), 0.2) }],
    hooks: {
      drawAxes: [(plot) => shade(plot, scene())],
      setCursor: [(plot) => readOut(plot, element, scene())],
      setSelect: [zoom],
    },
  };
}

/** Keeps the line off the chart's edges, where gaps and backfill are marked. @type {uPlot.Range.Function} */
function valueRange(_, min, max) {
  const margin = (max - min) / 8 || Math.abs(max) / 10 || 1;
  return [min - margin, max + margin];
}

/** A point between two breaks has no line to show it. @param {uPlot} plot @param {number} index @param {boolean} sparse */
function lonePoints(plot, index, sparse) {
  const values = plot.data[index];
  const absent = (/** @type {number} */ at) => (values[at] ?? null) === null;
  return sparse ? null : [...values.keys()].filter((at) => !absent(at) && absent(at - 1) && absent(at + 1));
}

/** @param {uPlot} plot @param {Scene} scene */
function shade(plot, { shades, backfilled, colours }) {
  const { ctx, bbox } = plot;
  const strip = 4 * devicePixelRatio;
  /** @param {number} from @param {number} to @param {string} colour @param {number} opacity @param {number} stripTop */
  const paint = (from, to, colour, opacity, stripTop) => {
    const [left, right] = [from, to].map((time) => plot.valToPos(time, "x", true));
    const [start, end] = [Math.max(left, bbox.left), Math.min(right, bbox.left + bbox.width)];
    if (end < start) return;
    const width = Math.max(end - start, devicePixelRatio);
    ctx.fillStyle = faint(colour, opacity);
    ctx.fillRect(start, bbox.top, width, bbox.height);
    ctx.fillStyle = colour;
    ctx.fillRect(start, stripTop, width, strip);
  };
  ctx.save();
  for (const [from, to] of backfilled) paint(from, to, colours.backfilled, 0.08, bbox.top + bbox.height - strip);
  for (const { from, to, cause } of shades) paint(from, to, colours[cause], 0.22, bbox.top);
  ctx.restore();
}

/** @param {uPlot} plot @param {HTMLElement} element @param {Scene} scene */
function readOut(plot, element, { shades }) {
  const readout = element.parentElement?.querySelector(".readout");
  if (!readout) return;
  const { idx, left = -1 } = plot.cursor;
  if (left < 0) return render(readout);
  const time = plot.posToVal(left, "x");
  const gap = shades.find(({ from, to }) => from < time && time < to);
  if (gap) return render(readout, `${dateTime(time)} `, causeLabel(gap.cause));
  if (typeof idx !== "number") return render(readout);
  const [at, max, min, mean] = plot.data.map((column) => column[idx]);
  render(readout, `${dateTime(at)} · min ${measure(min)} · mean `, h("b", {}, measure(mean)), ` · max ${measure(max)}`);
}

/** @param {uPlot} plot */
function zoom(plot) {
  const { left, width } = plot.select;
  const [from, to] = [Math.floor(plot.posToVal(left, "x")), Math.ceil(plot.posToVal(left + width, "x"))];
  for (const each of uPlot.sync("device").plots) each.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  if (width >= DRAG_PIXELS_MIN && plot.cursor.event) go({ from: iso(from), to: iso(to) });
}
