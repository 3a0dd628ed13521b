import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { IN_FLIGHT_SECONDS } from "./stages.js";
import { pill } from "./widgets.js";

/** @import { Gateway } from "../lib/types.js" */

/** @param {Gateway} gateway */
export function gatewayState({ online, filling, retired_at }) {
  if (retired_at) return pill("plain", "Retired");
  return h(
    "span.row",
    {},
    online ? pill("good", "Online") : pill("warn", "Silent"),
    filling && pill("bad", "Spool filling"),
  );
}

/** @param {Gateway} gateway */
export function outlook(gateway) {
  const { online, retired_at, waiting, seconds_to_drain, seconds_to_full, oldest_unconfirmed_seconds } = gateway;
  if (retired_at) return "Closed";
  if (!online) return waiting > 0 ? "Unknown until it is back" : "Clear when last heard";
  if (waiting === 0) return "Clear";
  if ((oldest_unconfirmed_seconds ?? 0) < IN_FLIGHT_SECONDS) return "Keeping up";
  if (seconds_to_drain !== null) return `Gone in ${duration(seconds_to_drain)}`;
  return seconds_to_full === null ? "Not shrinking" : `Spool full in ${duration(seconds_to_full)}`;
}
