// The small pieces that pages are made of.

import { h } from "../lib/dom.js";
import { ABSENT, count } from "../lib/format.js";
import { mayOperate } from "../lib/live.js";
import { go, href } from "../lib/route.js";
import { ago, dateTime } from "../lib/time.js";

/**
 * @import { Child } from "../lib/dom.js"
 * @import { Params, Query } from "../lib/route.js"
 * @typedef {"good" | "info" | "warn" | "bad" | "plain"} Tone
 */

const TYPING_PAUSE_MS = 200;
let typing = 0;
addEventListener("popstate", () => clearTimeout(typing));

/** @param {Child} title @param {Child} note @param {...Child} tools */
export function heading(title, note, ...tools) {
  return h("div.heading", {}, h("div", {}, h("h1", {}, title), h("p.muted", {}, note)), h("div.row", {}, tools));
}

/** @param {string} title @param {Child} tools @param {...Child} content */
export function card(title, tools, ...content) {
  const header = h("header", {}, h("h2", {}, title), h("div.row", {}, tools));
  return h("section.card", { "aria-label": title }, header, content);
}

/** @param {string} title @param {...Child} advice */
export function empty(title, ...advice) {
  return h(
    "div.empty",
    {},
    h("strong", {}, title),
    advice.map((line) => line && h("p", {}, line)),
  );
}

/** @param {Tone} tone @param {string} text */
export const pill = (tone, text) => h("span.pill", { class: tone }, text);

/** @param {string} path @param {Query} query @param {Child} text */
export const link = (path, query, text) => h("a", { href: href(path, query) }, text);

/** @param {string | null} device @param {Query} [range] */
export const deviceLink = (device, range) => (device ? link("/device", { device, ...range }, device) : ABSENT);

/** @param {string | null} gateway */
export const gatewayLink = (gateway) => (gateway ? link("/gateway", { gateway }, gateway) : ABSENT);

/** @param {string | null} time */
export const when = (time) => h("time", { datetime: time, title: time && dateTime(time) }, ago(time));

/** Pairs of a name and a value. @param {[string, Child][]} pairs */
export function facts(pairs) {
  return h(
    "dl.facts",
    {},
    pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value ?? ABSENT))),
  );
}

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} key
 * @param {[title: Child, cell: (row: T) => Child, kind?: "number" | "text"][]} columns Only `text` wraps.
 */
export function table(rows, key, columns) {
  const head = h(
    "tr",
    {},
    columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)),
  );
  /** @param {T} row */
  const cells = (row) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row) ?? ABSENT));
  const body = rows.map((row) => h("tr", { key: key(row) }, cells(row)));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** @param {Params} params */
export const offsetOf = (params) => Math.max(Number.parseInt(params.offset ?? "", 10) || 0, 0);

/** @param {Params} params @param {number} size @param {number} total */
export function pager(params, size, total) {
  const offset = offsetOf(params);
  if (offset === 0 && total <= size) return null;
  const back = () => go({ offset: Math.max(Math.min(offset, total) - size, 0) || null });
  const shown = offset < total ? `${count(offset + 1)} to ${count(Math.min(offset + size, total))}` : "None";
  return h(
    "div.row.pager",
    {},
    h("span.muted", {}, `${shown} of ${count(total)}`),
    h("button", { disabled: offset === 0, onclick: back }, "Previous"),
    h("button", { disabled: offset + size >= total, onclick: () => go({ offset: offset + size }) }, "Next"),
  );
}

/** Sets the parameter `search` as one types. @param {Params} params @param {string} label */
export function search(params, label) {
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => go({ search: target.value.trim(), offset: null }, { replace: true }), TYPING_PAUSE_MS);
  };
  return h("input", { type: "search", value: params.search, placeholder: label, "aria-label": label, oninput });
}

/**
 * Sets one parameter, and returns to the first page of results. The first option is the default.
 * @param {Params} params @param {string} name @param {string} label @param {[value: string, text: string][]} options
 */
export function choice(params, name, label, options) {
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({ target }) => go({ [name]: target.value, offset: null, after: null });
  const props = { "aria-label": label, value: params[name] ?? options[0]?.[0], onchange };
  return h(
    "select",
    props,
    options.map(([value, text]) => h("option", { value }, text)),
  );
}

/** An input under its label. @param {string} label @param {import("../lib/dom.js").Props} props */
export const field = (label, props) => h("label.field", {}, label, h("input", props));

/** A button that changes something, which a reader may not. @param {string} text @param {() => unknown} onclick */
export function operatorButton(text, onclick, { primary = false, disabled = false } = {}) {
  const title = !mayOperate() && "This needs an operator's token";
  return h("button", { class: primary && "primary", disabled: disabled || !mayOperate(), title, onclick }, text);
}

/** A form's `onsubmit`. @param {(fields: Params, form: HTMLFormElement) => unknown} use */
export function submitted(use) {
  return (/** @type {SubmitEvent & {target: HTMLFormElement}} */ event) => {
    event.preventDefault();
    use(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, `${value}`])), event.target);
  };
}
