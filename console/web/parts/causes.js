// Why readings are missing. Each cause has a colour and a texture in theme.css, under its name.

import { h } from "../lib/dom.js";

/** @import { Cause, Device } from "../lib/types.js" */

/** @type {Record<Cause, {label: string, where: string}>} */
export const CAUSES = {
  waiting: { label: "Waiting at the edge", where: "waiting safely at the edge" },
  gateway_offline: { label: "Gateway offline", where: "behind a gateway that is offline" },
  device_silent: { label: "Device silent", where: "not taken by a silent device" },
  quarantined: { label: "Quarantined", where: "held in quarantine" },
  thinned: { label: "Thinned", where: "thinned by a full spool" },
  dropped: { label: "Dropped", where: "dropped by a full spool" },
  lost: { label: "Lost", where: "lost" },
};

export const CAUSE_NAMES = /** @type {Cause[]} */ (Object.keys(CAUSES));

/** @type {Record<Device["checked_by"], string>} */
export const CHECKS = { sequence: "Sequence and time", time: "Time only", nothing: "Not checked" };

/** @param {string} paint A cause, or another of the paints in theme.css. @param {string} text */
export const swatch = (paint, text) => h("span.key", {}, h("i", { "data-paint": paint }), text);

/** What was retracted is marked as a cause is, but is never missing. @param {Cause | "retracted" | null} cause */
export const causeLabel = (cause) => cause && swatch(cause, cause === "retracted" ? "Retracted" : CAUSES[cause].label);
