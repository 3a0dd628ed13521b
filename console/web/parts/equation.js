// Where every collected reading is: a total, and the parts that add up to it.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { swatch } from "./causes.js";

/**
 * @import { Gateway } from "../lib/types.js"
 * @typedef {[name: string, readings: number, paint: string][]} Terms
 */

/** @param {Gateway} gateway @returns {Terms} */
export function gatewayTerms({ acknowledged, waiting, dead, dropped, lost }) {
  return [
    ["acknowledged", acknowledged, "stored"],
    ["waiting", waiting, "waiting"],
    ["dead", dead, "quarantined"],
    ["dropped", dropped, "dropped"],
    ["lost", lost, "lost"],
  ];
}

/** @param {Terms} terms */
export function shareBar(terms) {
  const total = terms.reduce((sum, [, readings]) => sum + readings, 0);
  const parts = terms.map(
    ([name, readings, paint]) =>
      readings > 0 && h("i", { "data-paint": paint, title: name, style: { "flex-grow": (1000 * readings) / total } }),
  );
  return h("div.bar", { "aria-hidden": "true" }, parts);
}

/** @param {number} collected @param {Terms} terms */
export function equation(collected, terms) {
  const excess = collected - terms.reduce((sum, [, readings]) => sum + readings, 0);
  const parts = terms.map(([name, readings, paint], at) => [
    h("span.operator", {}, at > 0 ? " + " : excess === 0 ? " = " : " ≠ "),
    h("span.term", { class: readings === 0 && "muted" }, h("b", {}, count(readings)), " ", swatch(paint, name)),
  ]);
  return [
    h("p.equation", {}, h("span.term", {}, h("b", {}, count(collected)), " collected"), parts),
    shareBar(terms),
    excess !== 0 && h("p.problem", {}, `The two sides differ by ${count(Math.abs(excess))}.`),
  ];
}
