import { h } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { dateTime, ms } from "../lib/time.js";
import { causeLabel } from "./causes.js";
import { around } from "./range.js";
import { card, deviceLink, link, pill, table } from "./widgets.js";

/** @import { Gap, Gaps } from "../lib/types.js" */

export const GAPS_LISTED_MAX = 50;

/** @param {Gaps} found @param {string} none What to say if there are none. @param {boolean} withDevice */
export function gapList({ total, gaps }, none, withDevice) {
  const listed = gaps.slice(0, GAPS_LISTED_MAX);
  /** @type {Parameters<typeof table<Gap>>[2]} */
  const columns = [
    ["Device", (gap) => deviceLink(gap.device), "text"],
    ["From", ({ device, from, to }) => link("/device", { device, ...around(from, to) }, dateTime(from))],
    ["Length", (gap) => [duration((ms(gap.to) - ms(gap.from)) / 1000), " ", gap.open && pill("warn", "Growing")]],
    ["Missing", (gap) => count(gap.missing), "number"],
    ["Cause", (gap) => causeLabel(gap.cause)],
    ["Found by", (gap) => (gap.kind === "sequence" ? "Sequence" : "Time")],
  ];
  return card(
    "Gaps",
    total > listed.length && h("span.muted", {}, `The newest ${listed.length} of ${count(total)}`),
    listed.length === 0
      ? h("p.muted", {}, none)
      : table(listed, (gap) => `${gap.device} ${gap.kind} ${gap.from}`, columns.slice(withDevice ? 0 : 1)),
  );
}
