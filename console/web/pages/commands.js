import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural, words } from "../lib/format.js";
import { live } from "../lib/live.js";
import { go } from "../lib/route.js";
import { dateTime } from "../lib/time.js";
import { act, ask } from "../parts/dialog.js";
import { card, choice, empty, facts, heading, link, pager, pill, table, when } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Params } from "../lib/route.js"
 * @import { Tone } from "../parts/widgets.js"
 * @typedef {Record<string, number>} Tally
 * @typedef {{device: string, via: string, state: string, detail: string, life: {state: string, at: string}[]}} Life
 * @typedef {{id: string, name: string, arguments: object, priority: string, by: string, created_at: string,
 *   at: string | null, expires_at: string, device: string | null, devices: number, outcome: string, finished: boolean,
 *   states: Tally, stages: Tally[]}} Command
 * @typedef {{enabled: boolean, plain: boolean, commands: Command[]}} Listing
 */

const ROWS = 50;
/** @type {Record<string, Tone>} */
const TONES = {
  running: "info",
  succeeded: "good",
  halted: "bad",
  sent: "info",
  delivered: "info",
  executed: "good",
  failed: "bad",
  expired: "warn",
  unknown: "bad",
  dead: "bad",
};
/** @type {[name: string, label: string, props: object][]} */
const FIELDS = [
  ["name", "Command", { required: true, placeholder: "write" }],
  ["arguments", "Arguments, as a JSON object", { placeholder: '{"limit_kw": 12.5}' }],
  ["devices", "Devices, separated by commas", {}],
  ["group", "Or a group of the register", {}],
  ["gateway", "Gateway", { placeholder: "The one that collects each device's readings" }],
  ["priority", "Priority, from L0 to L3", { placeholder: "L2", pattern: "L[0-3]" }],
  ["ttl", "Time to live", { placeholder: "5m" }],
  ["stages", "Stages, in percent", { placeholder: "Such as 1, 30", pattern: "[\\d., ]+" }],
];

/** What was typed and has not been taken, with a key that makes a second try the same command. */
let draft = { fields: /** @type {Params} */ ({}), key: "" };

/** @type {Page<Listing | (Command & {lives: Life[]})>} */
export default {
  path: "/commands",
  title: "Commands",

  load: ({ id, state, offset, before }) =>
    id
      ? get(`/commands/${encodeURIComponent(id)}`, { state, offset, limit: ROWS })
      : get("/commands", { before, limit: ROWS }),

  view: (data, params) => ("lives" in data ? detail(data, params) : listing(data, params)),
};

/** @param {string} state */
const badge = (state) => pill(TONES[state] ?? "plain", words(state));

/** @param {Tally} tally */
const counts = (tally) =>
  Object.entries(tally)
    .map(([state, n]) => `${count(n)} ${state}`)
    .join(", ");

/** @param {string} text @param {() => Promise<unknown>} work @param {boolean} [primary] */
function commanderButton(text, work, primary) {
  const disabled = live.session?.role !== "commander";
  const title = disabled && "This needs a commander's token";
  return h("button", { class: primary && "primary", disabled, title, onclick: () => act(work) }, text);
}

/** @param {Listing} listing @param {Params} params */
function listing({ enabled, plain, commands }, { before }) {
  const note = "What was sent to devices, and what became of it at each.";
  if (!enabled) {
    const advice = "Set commands.enabled and commands.key_file in the configuration.";
    return [heading("Commands", note), h("section.card", {}, empty("Commands are off", advice))];
  }
  const list = table(commands, (row) => row.id, [
    ["Sent", ({ id, created_at }) => link("/commands", { id }, dateTime(created_at))],
    ["Command", (row) => row.name, "text"],
    ["To", (row) => row.device ?? plural(row.devices, "device"), "text"],
    ["Priority", (row) => row.priority],
    ["By", (row) => row.by, "text"],
    ["Outcome", (row) => badge(row.outcome)],
    ["Devices", (row) => counts(row.states), "text"],
  ]);
  const pages = [
    h("button", { disabled: !before, onclick: () => go({ before: null }) }, "Newest"),
    h("button", { disabled: commands.length < ROWS, onclick: () => go({ before: commands.at(-1)?.id }) }, "Older"),
  ];
  const mode = commanderButton(plain ? "Leave plain mode" : "Plain mode", () => switchMode(!plain));
  return [
    heading("Commands", note, mode, commanderButton("Send a command", send, true)),
    h(
      "section.card",
      {},
      commands.length > 0 ? list : empty("No command is on record"),
      (before || commands.length === ROWS) && h("div.row.end", {}, pages),
    ),
  ];
}

/** @param {Command & {lives: Life[]}} command @param {Params} params */
function detail(command, params) {
  const { id, states, stages } = command;
  /** @param {Life} row */
  const life = ({ life }) => life.map(({ state, at }) => h("div", {}, `${dateTime(at, true)} ${state}`));
  const list = table(command.lives, (row) => row.device, [
    ["Device", (row) => row.device, "text"],
    ["Through", (row) => row.via, "text"],
    ["State", (row) => badge(row.state)],
    ["Detail", (row) => row.detail, "text"],
    ["Life", life],
  ]);
  /** @type {[string, string][]} */
  const options = Object.keys(states).map((state) => [state, words(state)]);
  /** @type {[string, string][]} */
  const staged = stages.map((tally, at) => [`Stage ${at + 1}`, counts(tally)]);
  const about = facts([
    ["Id", id],
    ["Arguments", JSON.stringify(command.arguments)],
    ["Priority", command.priority],
    ["Sent by", command.by],
    ["Sent", when(command.created_at)],
    ["Set for", command.at && dateTime(command.at)],
    ["Expires", dateTime(command.expires_at)],
    ...(stages.length > 1 ? staged : []),
  ]);
  const filter = choice(params, "state", "State", [["", "Any state"], ...options]);
  const total = params.state ? (states[params.state] ?? 0) : command.devices;
  const stop = !command.finished && commanderButton("Cancel the rest", () => cancel(id));
  return [
    heading(command.name, counts(states), badge(command.outcome), stop),
    h("div.with-side", {}, card("Devices", filter, list, pager(params, ROWS, total)), card("Command", null, about)),
  ];
}

async function send() {
  const inputs = FIELDS.map(([name, label, props]) =>
    h("label.field", {}, label, h("input", { name, value: draft.fields[name], autocomplete: "off", ...props })),
  );
  const fields = await ask("Send a command", inputs, "Send");
  if (!fields) return;
  if (JSON.stringify(fields) !== JSON.stringify(draft.fields)) {
    draft = { fields, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  const given = (/** @type {string} */ name) => fields[name]?.trim() || undefined;
  const list = (/** @type {string} */ name) => given(name)?.split(/\s*,\s*/);
  /** @type {Command} */
  const { id } = await post("/commands", {
    ...Object.fromEntries(["name", "group", "gateway", "priority", "ttl"].map((name) => [name, given(name)])),
    arguments: JSON.parse(given("arguments") ?? "{}", exactNumber),
    devices: list("devices"),
    stages: list("stages")?.map(Number),
    idempotency_key: draft.key,
  });
  draft = { fields: {}, key: "" };
  go({ id, before: null });
}

/** A set-point must not be rounded on its way. @param {string} name @param {unknown} value */
function exactNumber(name, value) {
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  throw new Error(`A browser would round ${name}. Send it with gapless command send.`);
}

/** @param {string} id */
async function cancel(id) {
  const note = h("p.muted", {}, "Devices that have started it will finish it.");
  if (await ask("Cancel this command?", note, "Cancel it")) await post(`/commands/${id}/cancel`, {});
}

/** @param {boolean} plain */
async function switchMode(plain) {
  const title = `Turn priorities, shaping and multicast ${plain ? "off" : "on"}?`;
  if (await ask(title, null, plain ? "Turn off" : "Turn on")) await post("/commands/mode", { plain });
}
