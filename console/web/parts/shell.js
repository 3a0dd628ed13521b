// What surrounds every page: the menu, whether the figures are live, and what is shown in place of a page.

import { h } from "../lib/dom.js";
import { sentence, words } from "../lib/format.js";
import { live, redraw } from "../lib/live.js";
import { href } from "../lib/route.js";
import { cycle, settings } from "../lib/settings.js";
import { dateTime } from "../lib/time.js";
import { account, login } from "./login.js";
import { empty, link } from "./widgets.js";

/** @import { AnyPage } from "../lib/live.js" */

export const title = () => [live.shown?.params.device, live.page?.title, "gapless"].filter(Boolean).join(" · ");

/** @param {AnyPage[]} pages */
export function shell(pages) {
  const { page, shown, error, session } = live;
  const current = shown?.hash === location.hash && !error;
  const skip = () => document.querySelector("main")?.focus();
  return [
    h("button.skip", { onclick: skip }, "Skip to the content"),
    h(
      "header.top",
      {},
      h("a.brand", { href: href("/") }, h("img", { src: "icon.svg", alt: "" }), "gapless"),
      h("nav", { "aria-label": "Pages" }, pages.filter(({ under }) => !under).map(menuEntry)),
      h("div.tools", {}, pulse(), setting("zone", "Time"), setting("theme", "Theme"), account()),
    ),
    shown && banner(shown.at),
    h(
      "main",
      {
        key: page?.path,
        tabindex: -1,
        class: shown && !current && "stale",
        "data-ready": current && page && (page.path.slice(1) || "overview"),
      },
      content(),
    ),
    h("footer", {}, session && `gapless ${session.version} · ${session.deployment}`),
  ];
}

function content() {
  const { page, shown, error } = live;
  if (error?.status === 401) return login(error);
  if (!page) return empty("There is no such page", link("/", {}, "Go to the overview"));
  if (shown) return page.view(shown.data, shown.params, shown.more);
  if (!error) return h("p.loading", {}, "Loading…");
  const mistaken = error.status === 400 || error.status === 404;
  return empty(
    "This cannot be shown",
    error.message,
    mistaken ? link(page.under ?? page.path, {}, "Start afresh") : "Trying again…",
  );
}

/** @param {AnyPage} page */
function menuEntry({ path, title }) {
  const here = path === (live.page?.under ?? live.page?.path);
  return h("a", { href: href(path), "aria-current": here && "page" }, title);
}

function pulse() {
  const { error, slow, shown } = live;
  if (error?.status === 0) return h("span.pulse.bad", {}, "Offline");
  if (error || slow) return h("span.pulse.warn", {}, error ? "Not live" : "Waiting");
  return h("span.pulse", { class: shown && "good" }, shown ? "Live" : "Loading");
}

/** @param {number} loadedAt */
function banner(loadedAt) {
  const problem = live.error?.message ?? (live.slow && "the server is slow to answer");
  const note = ` What you see is from ${dateTime(loadedAt)}.`;
  return problem && h("div.banner", { role: "alert" }, h("strong", {}, sentence(problem)), note);
}

/** @param {"theme" | "zone"} name @param {string} label */
function setting(name, label) {
  const onclick = () => {
    cycle(name);
    redraw();
  };
  return h("button.quiet", { onclick }, `${label}: `, h("b", {}, words(settings[name])));
}
