// The answer to "is my data complete, and if not, where is it?". It says "complete" only of what was checked.

import { h } from "../lib/dom.js";
import { compact, completeness, count, plural, sentence } from "../lib/format.js";
import { ago, ms } from "../lib/time.js";
import { CAUSE_NAMES, CAUSES, swatch } from "./causes.js";
import { link } from "./widgets.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Overview } from "../lib/types.js"
 * @import { Tone } from "./widgets.js"
 */

/** Under load the audit rests for up to five minutes between checks. */
const CHECK_AGE_MAX_MS = 15 * 60_000;
const CHECK_AGE_UNSAID_MS = 30_000;
/** The API stops counting open items here. */
const QUARANTINED_COUNT_MAX = 1000;
const SIGNS = { good: "M6 12.5l4 4 8-9", bad: "M12 6v8M12 18v.01", plain: "M6 12h.01M12 12h.01M18 12h.01" };

/** @param {Overview} overview */
export function verdict(overview) {
  const [tone, headline, detail] = judge(overview);
  const sign = SIGNS[tone === "good" || tone === "plain" ? tone : "bad"];
  return h(
    "section.card.verdict",
    { class: tone, "aria-label": "Verdict" },
    h("svg.sign", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: sign })),
    h("div.answer", {}, h("h1", {}, headline), h("p", {}, detail, age(overview))),
    figures(overview),
  );
}

/** @param {Overview} overview */
function age({ now, checked_at }) {
  const worthSaying = checked_at !== null && ms(now) - ms(checked_at) > CHECK_AGE_UNSAID_MS;
  return worthSaying && h("span.muted", {}, `Checked ${ago(checked_at)}.`);
}

/** @param {Overview} overview @returns {[Tone, string, Child]} */
function judge(overview) {
  const { checked_at, devices, devices_unchecked, stored, missing, retracted, by_cause, last } = overview;
  if (!checked_at) return ["plain", "Checking your data…", "The first check since the start has not ended yet."];
  if (ms(overview.now) - ms(checked_at) > CHECK_AGE_MAX_MS) {
    return ["warn", "The last check is out of date", "Look in the server's log for the cause."];
  }
  if (missing > 0) {
    const size = (/** @type {keyof typeof CAUSES} */ cause) => by_cause[cause] ?? 0;
    const causes = CAUSE_NAMES.filter(size).sort((a, b) => size(b) - size(a));
    const from = plural(overview.devices_with_gaps, "device");
    return [
      size("lost") + size("dropped") > 0 ? "bad" : "warn",
      `${plural(missing, "reading")} ${missing === 1 ? "is" : "are"} missing from ${from}`,
      causes.map((cause) => swatch(cause, `${count(size(cause))} ${CAUSES[cause].where}`)),
    ];
  }
  if (devices === 0) return ["plain", "No readings yet", "This page fills in as soon as a device reports."];
  const deleted = retracted > 0 && swatch("retracted", `${count(retracted)} retracted by an operator`);
  if (stored === 0 && deleted) return ["plain", "No readings in the last 24 hours", deleted];
  if (stored === 0) return ["plain", "No readings in the last 24 hours", `The newest was taken ${ago(last)}.`];
  const doubts = reasonsToDoubt(overview);
  if (doubts.length > 0) {
    return [devices_unchecked > 0 && doubts.length === 1 ? "info" : "warn", "No gaps found", doubts.join(" ")];
  }
  if (deleted) return ["good", "Nothing is missing", [deleted, "Every other reading of the last 24 hours is stored."]];
  return ["good", "Your data is complete", "Every reading that was due in the last 24 hours is stored."];
}

/** @param {Overview} overview */
function reasonsToDoubt({ devices_unchecked, quarantined, alerts, stages }) {
  return [
    ...stages.map(({ fault }) => fault && sentence(fault)),
    alerts.some(({ alert }) => alert === "mismatch") && "A gateway holds readings that the store lacks.",
    quarantined > 0 && "Quarantine holds messages that could not be read.",
    devices_unchecked > 0 &&
      `${plural(devices_unchecked, "device")} cannot be checked, having no interval and no gateway.`,
  ].filter(Boolean);
}

/** @param {Overview} overview */
function figures({ stored, missing, devices, gateways, gateways_online, quarantined }) {
  const held = count(quarantined) + (quarantined >= QUARANTINED_COUNT_MAX ? "+" : "");
  /** @type {[string, Child][]} */
  const pairs = [
    ["Complete, 24 h", completeness(stored, missing)],
    ["Stored, 24 h", h("span", { title: count(stored) }, compact(stored))],
    ["Devices", link("/devices", {}, count(devices))],
    ["Gateways online", link("/gateways", {}, `${count(gateways_online)} of ${count(gateways)}`)],
    ["Quarantined", link("/quarantine", {}, held)],
  ];
  return h(
    "dl.figures",
    {},
    pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}
