// The backlog at each stage. Its line is what this tab has seen since it was opened.

import { h } from "../lib/dom.js";
import { compact, count, duration, sentence } from "../lib/format.js";
import { card, pill } from "./widgets.js";

/** @import { Stage } from "../lib/types.js" */

const NAMES = { edge: "At the edge", kafka: "In Kafka", store: "Into the store" };
const FAULTS = /** @type {const} */ ({ edge: ["warn", "Partly unknown"], centre: ["bad", "Fault"] });
/** What has waited less than this is on its way, and no backlog. */
export const IN_FLIGHT_SECONDS = 10;
const SAMPLES_MAX = 90;

/** @type {Map<string, number[]>} */
const history = new Map();

/** @param {Stage[]} stages */
export function remember(stages) {
  for (const { stage, backlog } of stages) {
    if (backlog !== null) history.set(stage, [...(history.get(stage) ?? []), backlog].slice(-SAMPLES_MAX));
  }
}

/** @param {Stage[]} stages */
export const backlog = (stages) => card("Backlog", null, h("ol.stages", {}, stages.map(stageView)));

/** @param {Stage} stage */
function stageView(stage) {
  const [trendTone, state, outlook] = trend(stage);
  // What is known to be moving is worth showing beside a fault. That all is well is not.
  const faultOnly = stage.fault !== null && (trendTone === "good" || trendTone === "plain");
  const [faultTone, faultState] = FAULTS[stage.stage === "edge" ? "edge" : "centre"];
  const tone = faultOnly ? faultTone : trendTone;
  const oldest = stage.backlog && stage.oldest_seconds ? `Oldest ${duration(stage.oldest_seconds)}.` : "";
  return h(
    "li",
    { key: stage.stage, class: tone },
    h("h3", {}, NAMES[stage.stage]),
    pill(tone, faultOnly ? faultState : state),
    h("p.amount", {}, count(stage.backlog), h("small", {}, stage.backlog === 1 ? " reading" : " readings")),
    sparkline(history.get(stage.stage) ?? []),
    !faultOnly && h("p.outlook", {}, `${outlook} ${oldest}`),
    stage.fault && h("p.outlook.fault", { class: faultTone }, sentence(stage.fault)),
  );
}

/** @param {Stage} stage @returns {[import("./widgets.js").Tone, string, string]} */
function trend({ backlog, per_second, seconds_to_clear, oldest_seconds }) {
  if (backlog === null) return ["plain", "Unknown", "It has not been measured yet."];
  if (backlog === 0) return ["good", "Clear", "Nothing is waiting."];
  if (oldest_seconds !== null && oldest_seconds < IN_FLIGHT_SECONDS) return ["good", "Flowing", "It is keeping up."];
  const change = per_second ?? 0;
  const rate = `${compact(Math.abs(change))} a second`;
  if (seconds_to_clear !== null)
    return ["info", "Shrinking", `Gone in ${duration(Math.ceil(seconds_to_clear))}, at ${rate}.`];
  if (change >= 0.5) return ["warn", "Growing", `Up by ${rate}.`];
  return ["warn", "Steady", "It is not shrinking."];
}

/** @param {number[]} samples */
function sparkline(samples) {
  const top = Math.max(...samples, 1);
  const points = (samples.length === 1 ? [...samples, ...samples] : samples).map(
    (sample, at, all) => `${((100 * at) / (all.length - 1)).toFixed(1)} ${(29 - (27 * sample) / top).toFixed(1)}`,
  );
  const line = `M${points.join("L")}`;
  const props = { viewBox: "0 0 100 30", preserveAspectRatio: "none", "aria-hidden": "true" };
  return h("svg.spark", props, points.length > 0 && [h("path.area", { d: `${line}V30H0Z` }), h("path", { d: line })]);
}
