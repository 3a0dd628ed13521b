import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { redraw } from "../lib/live.js";
import { go, hrefWith } from "../lib/route.js";
import { dateTime } from "../lib/time.js";
import { act } from "../parts/dialog.js";
import { discard, replay } from "../parts/quarantine-actions.js";
import { itemCard, itemStatus } from "../parts/quarantine-item.js";
import { choice, empty, heading, operatorButton, submitted, table } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Params } from "../lib/route.js"
 * @import { Item } from "../lib/types.js"
 */

const ROWS = 50;
const REASONS = [
  "malformed",
  "wrong_type",
  "time_out_of_range",
  "time_ambiguous",
  "too_large",
  "no_device",
  "unregistered_device",
  "unknown_alias",
  "foreign_record",
];

/** The ids that are ticked. Only those in view are acted on. @type {Set<string>} */
const ticked = new Set();

/** @type {Page<[{items: Item[], next: string | null}, Item | null]>} */
export default {
  path: "/quarantine",
  title: "Quarantine",

  load: ({ reason, topic, status, from, to, after, id }) =>
    Promise.all([
      get("/quarantine", { reason, topic, status: status ?? "open", from, to, after, limit: ROWS }),
      id ? get(`/quarantine/${encodeURIComponent(id)}`) : null,
    ]),

  view([{ items, next }, item], params) {
    const pages = [
      h("button", { disabled: !params.after, onclick: () => go({ after: null }) }, "First"),
      h("button", { disabled: !next, onclick: () => go({ after: next }) }, "Next"),
    ];
    const listing = h(
      "section.card",
      {},
      h("div.row.apart", {}, filters(params, items), actions(params, items)),
      items.length > 0 ? list(items, params) : nothing(params),
      (next || params.after) && h("div.row.end", {}, pages),
    );
    return [
      heading(
        "Quarantine",
        "Messages that could not be read, kept with their bytes. Fix the mapping, then replay them.",
      ),
      h("div", { class: item ? "with-side wide" : "stack" }, listing, item && itemCard(item)),
    ];
  },
};

/** @param {Params} params */
function nothing({ reason, topic, from, status, after }) {
  if (reason || topic || from || after || (status ?? "open") !== "open") return empty("No item matches these filters");
  return empty("Nothing is waiting in quarantine", "A message that cannot be read will be kept here, with its cause.");
}

/** @param {Params} params @param {Item[]} items */
function filters(params, items) {
  /** @param {string[]} names @returns {[string, string][]} */
  const options = (names) => [...new Set(names)].filter(Boolean).map((name) => [name, words(name)]);
  const reasons = options([...REASONS, params.reason ?? "", ...items.map((item) => item.reason)]);
  const topic = {
    type: "search",
    name: "topic",
    value: params.topic,
    "aria-label": "Topic",
    placeholder: "Topic, such as tele/#",
  };
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({ target }) => target.form?.requestSubmit();
  return h(
    "form.row",
    { onsubmit: submitted((fields) => go({ topic: fields.topic, after: null }, { replace: true })) },
    h("input", { ...topic, onchange }),
    choice(params, "reason", "Reason", [["", "Any reason"], ...reasons]),
    choice(params, "status", "Status", options(["open", "replayed", "discarded", "any"])),
    choice(params, "from", "Arrived", [
      ["", "Any time"],
      ["1h", "Last hour"],
      ["24h", "Last 24 hours"],
      ["7d", "Last 7 days"],
    ]),
  );
}

/** @param {Params} params @param {Item[]} items */
function actions({ reason, topic, from, to, status = "open" }, items) {
  const ids = items.map(({ id }) => id).filter((id) => ticked.has(id));
  const scope = ids.length > 0 ? { ids } : { reason: reason ? [reason] : undefined, topic, from, to };
  const which = ids.length > 0 ? `${ids.length} selected` : "all matching";
  // Without ids the server acts on open items, which must then be the ones in view.
  const disabled = ids.length === 0 && (items.length === 0 || status !== "open");
  const run = (/** @type {typeof replay} */ action) => () => act(async () => (await action(scope)) && ticked.clear());
  return h(
    "div.row",
    {},
    operatorButton(`Discard ${which}`, run(discard), { disabled }),
    operatorButton(`Replay ${which}`, run(replay), { disabled }),
  );
}

/** @param {Item[]} items @param {string} label */
function tick(items, label) {
  const checked = items.every(({ id }) => ticked.has(id));
  const onchange = () => {
    for (const { id } of items) ticked[checked ? "delete" : "add"](id);
    redraw();
  };
  return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
}

/** @param {Item[]} items @param {Params} params */
function list(items, params) {
  /** @param {Item} item */
  const inspect = ({ id, arrived_at }) =>
    h("a", { href: hrefWith({ id }), "aria-current": id === params.id && "true" }, dateTime(arrived_at));
  return table(items, (item) => item.id, [
    [tick(items, "Select all in view"), (item) => tick([item], `Select the item from ${item.topic}`)],
    ["Arrived", inspect],
    ["Topic", (item) => item.topic, "text"],
    ["Reason", (item) => words(item.reason)],
    ["Cause", (item) => item.cause, "text"],
    ["Status", itemStatus],
  ]);
}
