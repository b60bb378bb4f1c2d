// Starts the page, and joins its parts.

import { Actors } from "./actors.js";
import { Alerts } from "./alerts.js";
import { hasCandles } from "./chart-plan.js";
import { Connection } from "./connection.js";
import { byId, setState, setText } from "./dom.js";
import { quoteName } from "./editor.js";
import { may, user, whoAmI } from "./gateway.js";
import { startKeys } from "./keys.js";
import { readLink, writeLink } from "./link.js";
import { askForLogin, offerLogout } from "./login.js";
import { Tables } from "./tables.js";
import { startTheme } from "./theme.js";
import { clockTime, fieldOf } from "./values.js";
import { Workspace } from "./workspace.js";

const MAX_ROWS_UNASKED = 100000;

startTheme();
setText(byId("host"), location.host);
await findUser();
offerLogout();
byId("desk").hidden = byId("desk-controls").hidden = false;

const view = readLink();
const connection = new Connection(new URL("socket", location.href).href.replace(/^http/, "ws"), mayConnect, showConnection);
const tables = new Tables(connection, { onChoose: ({ name }) => workspace.run(everythingIn(name)), onChange: tablesChanged });
const workspace = new Workspace(connection, view, (name) => tables.show(name));
const panels = { alerts: new Alerts(connection), actors: new Actors(connection) };
let isUntouched = !location.hash;
let hasBeenLost = false;

workspace.open();
showPanels();
showTime();
setInterval(showTime, 250);
for (const name in panels) byId(`show-${name}`).onclick = () => togglePanel(name);
addEventListener("hashchange", () => {
  Object.assign(view, readLink());
  workspace.open();
  showPanels();
});
startKeys([
  ["/", "Edit the query", () => byId("sql").focus()],
  ["T", "Find a table", () => byId("table-filter").select()],
  ["G", "Go to the grid", () => workspace.grid.focus()],
  ["C", "Change the chart", () => workspace.nextChart()],
  ["E", "Download the result as CSV", () => byId("download").click()],
  ["L", "Copy a link to this view", () => byId("copy-link").click()],
  ["A", "Show or hide the alerts", () => togglePanel("alerts")],
  ["S", "Show or hide the supervision tree", () => togglePanel("actors")],
  ["D", "Change the theme", () => byId("theme").click()],
]);

async function findUser() {
  for (;;) {
    try {
      return await whoAmI();
    } catch ({ status }) {
      await (status === 401 ? askForLogin() : new Promise((resolve) => setTimeout(resolve, 1000)));
    }
  }
}

/** If the login has run out or the rights have changed, the page starts again from its link. */
async function mayConnect() {
  const before = JSON.stringify(user);
  try {
    if (JSON.stringify(await whoAmI()) === before) return true;
    location.reload();
  } catch ({ status }) {
    if (status === 401) location.reload();
  }
  return false;
}

function everythingIn(name) {
  return `SELECT * FROM ${quoteName(name)}`;
}

function tablesChanged(areRedefined) {
  if (areRedefined) {
    workspace.retry();
    panels.alerts.watchIfAmong(tables.tables ?? []);
  }
  if (!isUntouched || !tables.tables || tables.awaitsSizes) return;
  isUntouched = false;
  const isSmall = (table) => Number(tables.sizeOf(table) ?? Infinity) <= MAX_ROWS_UNASKED;
  const small = tables.tables.filter((table) => table.kind === "table" && !table.system && isSmall(table) && may("read", table.name));
  const first = small.find((table) => hasCandles(Object.entries(table.schema).map(fieldOf))) ?? small[0];
  if (!first || byId("sql").value) return;
  view.sql = everythingIn(first.name);
  workspace.open();
}

function showConnection() {
  hasBeenLost ||= !connection.isOpen;
  setState(byId("connection"), ...(connection.isOpen ? ["good", "Connected"] : ["bad", "Disconnected"]));
  byId("side").classList.toggle("outdated", !connection.isOpen);
  showTime();
  workspace.showState();
  for (const panel of Object.values(panels)) panel.draw();
  tables.refresh();
}

function showTime() {
  const { heardAt, isOpen } = connection;
  setText(byId("clock"), `${clockTime(new Date())} UTC`);
  byId("outage").hidden = isOpen || !hasBeenLost;
  if (byId("outage").hidden) return;
  const age = heardAt ? ` What you see is from ${clockTime(heardAt)} UTC, or earlier.` : "";
  setText(byId("outage"), `Disconnected from the gateway.${age} Trying again…`);
}

function showPanels() {
  for (const name in panels) {
    byId(name).hidden = !view.panels.has(name);
    byId(`show-${name}`).ariaPressed = String(view.panels.has(name));
  }
}

function togglePanel(name) {
  if (!view.panels.delete(name)) view.panels.add(name);
  writeLink(view);
  showPanels();
  byId(name).querySelector("button:enabled, [tabindex='0']")?.focus();
}
