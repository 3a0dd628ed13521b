import { h } from "../lib/dom.js";
import { bytes, words } from "../lib/format.js";
import { go } from "../lib/route.js";
import { dateTime } from "../lib/time.js";
import { act } from "./dialog.js";
import { discard, replay } from "./quarantine-actions.js";
import { card, facts, operatorButton, pill } from "./widgets.js";

/** @import { Item } from "../lib/types.js" */

const SHOWN_MAX = 16_384;
const BYTES_A_LINE = 8;
const TONES = /** @type {const} */ ({ open: "warn", replayed: "good", discarded: "plain" });

/** @param {Item} item */
export const itemStatus = ({ status }) => pill(TONES[status], words(status));

/** @param {Item} item */
export function itemCard(item) {
  const scope = { ids: [item.id] };
  const content = item.payload ?? atob(item.payload_base64 ?? "");
  const shown = content.slice(0, SHOWN_MAX);
  return card(
    "Item",
    h("button.quiet", { onclick: () => go({ id: null }) }, "Close"),
    h("p.problem", {}, item.cause),
    h("pre", { tabindex: 0, "aria-label": "Payload" }, typeof item.payload === "string" ? shown : hexDump(shown)),
    content.length > SHOWN_MAX &&
      h("p.muted", {}, "This is its start. ", h("code", {}, "gapless quarantine show"), " prints it all."),
    facts([
      ["Topic", item.topic],
      ["Arrived", dateTime(item.arrived_at, true)],
      ["Size", bytes(item.bytes)],
      ["Action", words(item.action)],
      ["Status", itemStatus(item)],
      ["Id", h("code", {}, item.id)],
    ]),
    h(
      "div.row.end",
      {},
      operatorButton("Discard", () => act(() => discard(scope)), { disabled: item.status !== "open" }),
      operatorButton("Replay", () => act(() => replay(scope)), { primary: true }),
    ),
  );
}

/** @param {string} binary A character for each byte. */
function hexDump(binary) {
  const lines = binary.match(new RegExp(`.{1,${BYTES_A_LINE}}`, "gs")) ?? [];
  const hex = (/** @type {string} */ line) =>
    [...line].map((byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
  return lines.map((line) => `${hex(line).padEnd(3 * BYTES_A_LINE)} ${line.replace(/[^ -~]/g, "·")}`).join("\n");
}
