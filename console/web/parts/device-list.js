// What the map and the list of devices share.

import { h } from "../lib/dom.js";
import { choice, empty } from "./widgets.js";

/** @import { Params } from "../lib/route.js" */

/** @param {Params} params */
export const orderChoice = (params) =>
  choice(params, "order", "Order", [
    ["worst", "Worst first"],
    ["name", "By name"],
  ]);

/** @param {Params} params */
export function noDevices({ search, offset }) {
  if (offset) return empty("There are no devices this far down the list");
  if (search) return empty(`No device matches “${search}”`, "The search looks at name, site, group and gateway.");
  return empty(
    "No device has reported yet",
    "Publish JSON to the MQTT listener, or try one of these against it:",
    h("code", {}, "gapless simulate --broker mqtt://HOST:PORT"),
    h("code", {}, "gapless import FILE --broker mqtt://HOST:PORT"),
  );
}
