import { render } from "./lib/dom.js";
import { start } from "./lib/live.js";
import { pages } from "./pages.js";
import { shell, title } from "./parts/shell.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));

start(pages, () => {
  render(app, shell(pages));
  document.title = title();
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    search.focus();
  }
});
