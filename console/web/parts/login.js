import { setToken, token } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live, refresh } from "../lib/live.js";
import { submitted } from "./widgets.js";

/** @param {string | null} secret @param {boolean} [remember] */
function signIn(secret, remember) {
  setToken(secret, remember);
  live.session = undefined;
  refresh();
}

/** @param {Error} refusal */
export function login(refusal) {
  const onsubmit = submitted((fields) => signIn(fields.token?.trim() ?? null, "remember" in fields));
  const field = { type: "password", name: "token", required: true, autofocus: true, autocomplete: "current-password" };
  return h(
    "form.card.login",
    { onsubmit },
    h("h1", {}, "Sign in"),
    h("p.muted", {}, "The server says: ", refusal.message),
    h("label.field", {}, "Token", h("input", field)),
    h("label", {}, h("input", { type: "checkbox", name: "remember" }), " Stay signed in on this browser"),
    token() && h("p.problem", { role: "alert" }, "That token was not accepted."),
    h("button.primary", {}, "Sign in"),
  );
}

export function account() {
  const { session } = live;
  if (!session || !token()) return null;
  const props = { onclick: () => signIn(null), title: `Signed in with the role ${session.role}` };
  return h("button.quiet", props, "Sign out ", h("b", {}, session.name));
}
