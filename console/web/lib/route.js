// The URL's hash holds the page and all that was chosen on it, so any view can be shared or reloaded.

/**
 * @typedef {Record<string, string | number | null | undefined>} Query
 * @typedef {Record<string, string | undefined>} Params
 * @typedef {{path: string, params: Params}} Route
 */

/** @returns {Route} */
export function currentRoute() {
  const [, path, query] = /^#?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { path: path || "/", params: Object.fromEntries([...new URLSearchParams(query)].filter(([, text]) => text)) };
}

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text.replaceAll("%3A", ":")}`;
}

/** @param {string} path @param {Query} [query] */
export const href = (path, query = {}) => `#${path}${queryString(query)}`;

/** This page, with some parameters changed. @param {Query} changes */
export function hrefWith(changes) {
  const { path, params } = currentRoute();
  return href(path, { ...params, ...changes });
}

/** @param {Query} changes @param {{replace?: boolean}} [options] `replace` adds no step to the history. */
export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", hrefWith(changes));
  dispatchEvent(new Event("hashchange"));
}
