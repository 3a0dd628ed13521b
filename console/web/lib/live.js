// Loads the page that the URL names, again and again.
// - One load runs at a time, and a slow server is asked less often.
// - What is shown stays until its replacement has arrived, and is always drawn with the parameters that loaded it.

import { ApiError, cancelReads, get, now } from "./api.js";
import { currentRoute } from "./route.js";

/**
 * @import { Child } from "./dom.js"
 * @import { Params } from "./route.js"
 * @import { Session } from "./types.js"
 */

/**
 * @template Data
 * @template [More=never]
 * @typedef {object} Page
 * @property {string} path
 * @property {string} title
 * @property {string} [under] The path of its menu entry, if it has none of its own.
 * @property {(params: Params) => Promise<Data>} load
 * @property {(data: Data) => Promise<More>} [loadMore] What is too slow to hold up the first drawing.
 * @property {(data: Data, params: Params, more?: More) => Child} view
 */

/** @typedef {Page<unknown, unknown>} AnyPage */

const PAUSE_MS = 2000;
const PAUSE_MAX_MS = 30_000;
/** So one page takes at most a fifth of one of the server's threads. */
const PAUSE_PER_LOAD_TIME = 4;
const SLOW_MS = 10_000;

export const live = {
  /** @type {AnyPage | undefined} */
  page: undefined,
  /** @type {{data: unknown, more?: unknown, params: Params, hash: string, at: number} | undefined} */
  shown: undefined,
  /** @type {Session | undefined} */
  session: undefined,
  /** @type {ApiError | undefined} */
  error: undefined,
  slow: false,
};

let draw = () => {};
let turn = 0;
let timer = 0;

/** @param {AnyPage[]} pages @param {() => void} drawEverything */
export function start(pages, drawEverything) {
  draw = drawEverything;
  const arrive = () => {
    const page = pages.find(({ path }) => path === currentRoute().path);
    if (page !== live.page) {
      Object.assign(live, { page, shown: undefined, error: undefined });
      scrollTo(0, 0);
    }
    refresh();
    draw();
  };
  addEventListener("hashchange", arrive);
  // A field that has the focus keeps its text, which must not outlive the Back button.
  addEventListener("popstate", () => document.querySelector("input:focus") && blur());
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  arrive();
}

const blur = () => /** @type {HTMLElement} */ (document.activeElement).blur();

/** Draws again what is already loaded. */
export const redraw = () => draw();

export const mayOperate = () => live.session?.role === "operator";

/** Loads now, and gives up any load that is under way. */
export async function refresh() {
  const mine = ++turn;
  const started = performance.now();
  cancelReads();
  clearTimeout(timer);
  timer = setTimeout(() => update({ slow: true }), SLOW_MS);
  try {
    await load(() => mine === turn);
  } catch (error) {
    if (mine === turn) fail(error);
  }
  if (mine !== turn) return;
  clearTimeout(timer);
  if (live.slow) update({ slow: false });
  if (live.error?.status === 401) return;
  const pause = Math.min(Math.max(PAUSE_MS, (performance.now() - started) * PAUSE_PER_LOAD_TIME), PAUSE_MAX_MS);
  timer = setTimeout(() => document.hidden || refresh(), live.error ? PAUSE_MS : pause);
}

/** @param {() => boolean} stillWanted */
async function load(stillWanted) {
  const { page } = live;
  const { hash } = location;
  const { params } = currentRoute();
  /** @type {[Session, unknown]} */
  const [session, data] = await Promise.all([live.session ?? get("/session"), page?.load(params)]);
  if (!stillWanted()) return;
  const shown = { data, params, hash, at: now(), more: live.shown?.hash === hash ? live.shown.more : undefined };
  update({ session, shown, error: undefined, slow: false });
  const more = await page?.loadMore?.(data);
  if (more !== undefined && stillWanted()) update({ shown: { ...shown, more } });
}

/** @param {unknown} cause */
function fail(cause) {
  if (!(cause instanceof ApiError)) reportError(cause);
  const error = cause instanceof ApiError ? cause : new ApiError(500, `this page cannot be drawn: ${cause}`);
  const keepsShown = error === cause && error.status !== 401 && error.status !== 404;
  update({
    error,
    shown: keepsShown ? live.shown : undefined,
    session: error.status === 401 ? undefined : live.session,
  });
}

/** @param {Partial<typeof live>} changes */
function update(changes) {
  Object.assign(live, changes);
  draw();
}
