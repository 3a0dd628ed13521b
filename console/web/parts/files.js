// Taking data away: an export, and a copy of standalone's store.

import { download } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { settings } from "../lib/settings.js";
import { fromWall, iso } from "../lib/time.js";
import { act } from "./dialog.js";
import { timeField } from "./range.js";
import { card, field, operatorButton, submitted } from "./widgets.js";

/** @import { Params } from "../lib/route.js" */

/** @param {{from: string, to: string} | undefined} range What the form starts with. @param {string} [group] */
export function exportCard(range, group) {
  /** @param {Params} fields */
  const save = ({ device, from = "", to = "", every, format }) => {
    const query = { device, group, from: iso(fromWall(from)), to: iso(fromWall(to)), every, format };
    return download("/export", query, `readings.${format}`);
  };
  const formats = [h("option", { value: "csv" }, "CSV"), h("option", { value: "parquet" }, "Parquet")];
  return card(
    "Export",
    group && h("span.muted", {}, `Of the group ${group}`),
    h(
      "form.stack",
      { onsubmit: submitted((fields) => act(() => save(fields))) },
      field("Devices", { name: "device", placeholder: "All, or a pattern such as wt-*" }),
      timeField(`From (${settings.zone} time)`, "from", range?.from),
      timeField(`Up to (${settings.zone} time)`, "to", range?.to),
      field("Interval", { name: "every", placeholder: "Every reading, or a length such as 10m" }),
      h("label.field", {}, "Format", h("select", { name: "format" }, formats)),
      h("button.primary", {}, "Export"),
    ),
  );
}

export function backupCard() {
  if (live.session?.deployment !== "standalone") return null;
  const save = () => act(() => download("/backup", {}, "gapless.db", "POST"));
  return card(
    "Backup",
    operatorButton("Download backup", save),
    h("p.muted", {}, "A consistent copy of the whole store. To restore it, start standalone on a directory with it."),
  );
}
