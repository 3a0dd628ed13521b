// The only file that talks to the server. The token travels in a header, never in a URL or a cookie, so another
// site's page cannot borrow it.

import { queryString } from "./route.js";

/** @import { Query } from "./route.js" */

const TOKEN = "gapless.token";
const READ_TIMEOUT_MS = 60_000;
/** The `Date` header is in whole seconds, so a smaller difference of clocks is noise. */
const CLOCK_TOLERANCE_MS = 3000;

let reads = new AbortController();
let serverAheadMs = 0;

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @template T @param {string} path @param {Query} [query] @returns {Promise<T>} */
export function get(path, query = {}) {
  const signal = AbortSignal.any([reads.signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
  return call(path + queryString(query), { signal }, readJson);
}

/** @template T @param {string} path @param {object} body @returns {Promise<T>} */
export function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return call(path, { method: "POST", headers, body: JSON.stringify(body) }, readJson);
}

/** A plain link could not carry the token. @param {string} path @param {Query} query @param {string} fileName */
export async function download(path, query, fileName, method = "GET") {
  const href = URL.createObjectURL(await call(path + queryString(query), { method }, (response) => response.blob()));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function cancelReads() {
  reads.abort();
  reads = new AbortController();
}

/** The time by the server's clock, since a wall display's may be wrong. */
export const now = () => Date.now() + serverAheadMs;

export const token = () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);

/** @param {string | null} secret @param {boolean} [remember] Whether it outlives the tab. */
export function setToken(secret, remember = false) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(TOKEN);
  if (secret) (remember ? localStorage : sessionStorage).setItem(TOKEN, secret);
}

/**
 * @template T
 * @param {string} path @param {RequestInit} init @param {(response: Response) => Promise<T>} read
 * @returns {Promise<T>}
 */
async function call(path, init, read) {
  const secret = token();
  // A header is bytes, and `fetch` throws on any character that is not one.
  const bearer = secret && { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(secret))}` };
  try {
    const headers = { ...init.headers, ...bearer };
    const response = await fetch(`api/v1${path}`, { ...init, headers, cache: "no-store" });
    const ahead = Date.parse(response.headers.get("Date") ?? "") - Date.now();
    serverAheadMs = Math.abs(ahead) > CLOCK_TOLERANCE_MS ? ahead : 0;
    if (response.ok) return await read(response);
    const body = await response.json().catch(() => null);
    throw new ApiError(response.status, String(body?.error ?? `the server answered ${response.status}`));
  } catch (error) {
    throw error instanceof ApiError ? error : new ApiError(0, "the server cannot be reached");
  }
}

/** An integer that a double would round is read as its digits. @param {Response} response */
async function readJson(response) {
  const text = await response.text();
  if (!/[:,[]\s*-?\d{16}/.test(text)) return JSON.parse(text);
  /** @param {string} token */
  const exact = (token) => (/^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token);
  return JSON.parse(text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g, exact));
}
