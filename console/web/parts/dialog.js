// Questions and outcomes, in a modal dialog that polling never touches.

import { h, render } from "../lib/dom.js";
import { refresh } from "../lib/live.js";

/** @import { Child } from "../lib/dom.js" */

let acting = false;

/**
 * @param {string} title @param {Child} content
 * @param {string} [confirm] The button that agrees. Without it the dialog only informs.
 * @returns {Promise<Record<string, string> | null>} The fields in `content`, if the user agreed.
 */
export function ask(title, content, confirm) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = title;
  const buttons = [
    h("button", { type: "button", onclick: () => dialog.close() }, confirm ? "Cancel" : "Close"),
    confirm && h("button.primary", { value: "yes" }, confirm),
  ];
  render(dialog, h("form", { method: "dialog" }, h("h2", {}, title), content, h("div.row.end", {}, buttons)));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const fields = [...dialog.querySelectorAll("input")].map(({ name, value }) => [name, value]);
      resolve(dialog.returnValue === "yes" ? Object.fromEntries(fields) : null);
      dialog.remove();
    };
  });
}

/** Runs what a button does, one at a time, and shows why if it fails. @param {() => Promise<unknown>} work */
export async function act(work) {
  if (acting) return;
  acting = true;
  document.body.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    ask("That did not work", h("p.problem", {}, error instanceof Error ? error.message : String(error)));
  }
  acting = false;
  document.body.ariaBusy = null;
  refresh();
}
