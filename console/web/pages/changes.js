import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { dateTime } from "../lib/time.js";
import { empty, heading, table } from "../parts/widgets.js";

/**
 * @import { Page } from "../lib/live.js"
 * @import { Action } from "../lib/types.js"
 */

const ROWS = 200;

/** @type {Page<{actions: Action[]}>} */
export default {
  path: "/changes",
  title: "Changes",

  load: () => get("/actions", { limit: ROWS }),

  view: ({ actions }) => [
    heading("Changes", `Who changed what. The newest ${ROWS} are shown.`),
    h(
      "section.card",
      {},
      actions.length === 0
        ? empty(
            "Nobody has changed anything",
            "Each replay, discard, reconciliation, deletion, retirement and backup is listed here, with the name of its token.",
          )
        : table(actions, (row) => `${row.at} ${row.action}`, [
            ["When", (row) => dateTime(row.at)],
            ["Who", (row) => row.by],
            ["What", (row) => words(row.action)],
            ["Detail", ({ detail }) => (typeof detail === "string" ? detail : JSON.stringify(detail)), "text"],
          ]),
    ),
  ],
};
