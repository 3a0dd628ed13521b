// Every page, in the order of the menu. A page is a module whose default export is a `Page` (see lib/live.js).

const modules = await Promise.all([
  import("./pages/overview.js"),
  import("./pages/devices.js"),
  import("./pages/device.js"),
  import("./pages/availability.js"),
  import("./pages/gateways.js"),
  import("./pages/gateway.js"),
  import("./pages/quarantine.js"),
  import("./pages/reconciliation.js"),
  import("./pages/report.js"),
  import("./pages/commands.js"),
  import("./pages/changes.js"),
]);

export const pages = modules.map((module) => /** @type {import("./lib/live.js").AnyPage} */ (module.default));
