import { ApiError, download, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, percent, sentence } from "../lib/format.js";
import { go } from "../lib/route.js";
import { dateTime, iso, ms, span } from "../lib/time.js";
import { CAUSE_NAMES, CHECKS, causeLabel } from "../parts/causes.js";
import { act } from "../parts/dialog.js";
import { backupCard, exportCard } from "../parts/files.js";
import { card, deviceLink, empty, field, heading, offsetOf, pager, submitted, table } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Params, Query } from "../lib/route.js"
 * @import { Availability, AvailabilityLine as Line, Overview } from "../lib/types.js"
 * @typedef {{month: string, timezone: string, group?: string}} Scope
 */

const ROWS = 100;

/** @type {Page<{scope: Scope, report?: Availability, refusal?: string}>} */
export default {
  path: "/availability",
  title: "Availability",

  async load({ month, timezone = "UTC", group }) {
    const scope = { month: month ?? (await newestMonth()), timezone, group };
    try {
      return { scope, report: await get("/report", scope) };
    } catch (error) {
      // The form must stay, so that a mistyped zone or group can be put right.
      if (error instanceof ApiError && error.status === 400) return { scope, refusal: error.message };
      throw error;
    }
  },

  view({ scope, report, refusal = "" }, params) {
    const main = report
      ? results(report, scope, params)
      : h("section.card", {}, empty("There is no report", sentence(refusal)));
    return [
      heading(
        "Data availability",
        "How much of the data was received. It says nothing of whether a machine was running.",
        scopeForm(scope),
      ),
      h("div.with-side", {}, main, h("div.stack", {}, exportCard(report, scope.group), backupCard())),
    ];
  },
};

async function newestMonth() {
  /** @type {Overview} */
  const { now, last } = await get("/overview");
  return iso(Math.min(ms(now), ms(last ?? now))).slice(0, 7);
}

/** @param {Scope} scope */
function scopeForm({ month, timezone, group }) {
  return h(
    "form.row.fields",
    { onsubmit: submitted((fields) => go({ ...fields, offset: null })) },
    field("Month or year", { name: "month", value: month, placeholder: "2026-03", size: 9 }),
    field("Zone", { name: "timezone", value: timezone, placeholder: "Europe/Paris", size: 16 }),
    field("Group", { name: "group", value: group, placeholder: "Every group", size: 12 }),
    h("button.primary", {}, "Show"),
  );
}

/** @param {Availability} report @param {Scope} scope @param {Params} params */
function results({ period, timezone, from, to, complete_to, lines }, scope, params) {
  const total = lines[lines.length - 1];
  /** @param {string} format */
  const save = (format) => {
    const onclick = () =>
      act(() => download("/report", { ...scope, format }, `data-availability-${scope.month}.${format}`));
    return h("button", { onclick }, `Download ${format.toUpperCase()}`);
  };
  const notes = [
    "Expected is stored plus missing plus retracted.",
    "Nothing is expected before a device's first reading, while it is out of service, or after imported history ends.",
    complete_to && ms(complete_to) < ms(to) && `This counts what had arrived by ${dateTime(complete_to)}.`,
  ];
  const stored = ` ${count(total.stored)} of ${count(total.expected)} expected readings are stored.`;
  return card(
    `${period} (${timezone})`,
    [save("html"), save("csv")],
    h("p.amount", {}, percent(total.availability), h("small", {}, stored)),
    list(lines.slice(offsetOf(params), offsetOf(params) + ROWS), total, { from, to }),
    pager(params, ROWS, lines.length),
    h("p.muted", {}, notes.filter(Boolean).join(" ")),
  );
}

/** Causes that no device has are left out. @param {Line[]} lines @param {Line} total @param {Query} range */
function list(lines, total, range) {
  /** @typedef {Parameters<typeof table<Line>>[2][number]} Column */
  /** @param {Column[0]} title @param {(line: Line) => number} figure @returns {Column} */
  const counted = (title, figure) => [title, (line) => count(figure(line)), "number"];
  /** @type {Column} */
  const covered = ["Covers only", ({ only }) => only && span(only.from, only.to), "text"];
  /** @param {Line} line */
  const name = ({ level, device }) =>
    device ? deviceLink(device, range) : h("strong", {}, level === "site" ? "Whole site" : "All devices");
  const causes = CAUSE_NAMES.filter((cause) => total.by_cause[cause] > 0);
  return table(lines, (line) => `${line.level} ${line.device ?? line.site}`, [
    ["Site", (line) => line.site],
    ["Device", name],
    ["Checked by", (line) => line.checked_by && CHECKS[line.checked_by]],
    ["Availability", (line) => percent(line.availability), "number"],
    counted("Expected", (line) => line.expected),
    counted("Stored", (line) => line.stored),
    counted("Good", (line) => line.good),
    counted("Retracted", (line) => line.retracted),
    counted("Missing", (line) => line.missing),
    ...causes.map((cause) => counted(causeLabel(cause), (line) => line.by_cause[cause])),
    ...(lines.some(({ only }) => only) ? [covered] : []),
  ]);
}
