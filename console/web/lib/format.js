// Figures as text. An absent figure is a dash, never a zero.

export const ABSENT = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @typedef {number | null | undefined} Figure */

/** @param {Figure} n */
export const count = (n) => (typeof n === "number" ? whole.format(n) : (n ?? ABSENT));

/** @param {Figure} n */
export const compact = (n) => (typeof n === "number" ? short.format(n) : ABSENT);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {Figure} n */
export const measure = (n) => (typeof n === "number" ? String(Number(n.toPrecision(6))) : ABSENT);

/** Rounded down, so that 100% means that nothing is missing. @param {number | null} share */
export function percent(share) {
  if (share === null) return ABSENT;
  // Without the nudge, a double such as 0.57 falls just short of its own hundredths.
  return share === 1 ? "100%" : `${(Math.min(Math.floor(share * 10_000 + 1e-9), 9999) / 100).toFixed(2)}%`;
}

/** @param {number} stored @param {number} missing */
export const completeness = (stored, missing) => percent(stored + missing === 0 ? null : stored / (stored + missing));

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {Figure} seconds */
export function duration(seconds) {
  if (typeof seconds !== "number") return ABSENT;
  if (seconds > 0 && seconds < 1) return `${Number((seconds * 1000).toPrecision(3))} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 3600) return `${Number((seconds / 60).toFixed(seconds < 600 ? 1 : 0))} min`;
  if (seconds < 172_800) return `${Number((seconds / 3600).toFixed(1))} h`;
  if (seconds < 63_115_200) return `${Math.round(seconds / 86_400)} days`;
  return `${Math.round(seconds / 31_557_600)} years`;
}

/** `gateway_silent` becomes `Gateway silent`. @param {string} name */
export const words = (name) => capitalised(name.replaceAll("_", " "));

/** One of the server's messages, standing alone. @param {string} text */
export const sentence = (text) => capitalised(text.endsWith(".") ? text : `${text}.`);

/** @param {string} text */
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
