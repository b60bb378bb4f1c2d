// The view lives in the address's fragment, which a browser never sends to a server.

const PANELS = ["alerts", "actors"];
const CHARTS = ["none", "line", "candles"];

export function readLink() {
  const given = new URLSearchParams(location.hash.slice(1));
  const chart = {
    kind: given.get("chart"),
    x: given.get("x"),
    y: given.getAll("y"),
    by: given.getAll("by"),
    only: given.get("only"),
    isRelative: given.has("relative"),
  };
  return {
    sql: given.get("q") ?? "",
    params: new Map([...given].filter(([name]) => name.startsWith("$")).map(([name, value]) => [name.slice(1), value])),
    sort: [...given].filter(([name]) => name === "asc" || name === "desc").map(([way, name]) => [name, way === "desc"]),
    chart: CHARTS.includes(chart.kind) ? chart : null,
    panels: new Set(given.size ? PANELS.filter((name) => given.getAll("panel").includes(name)) : PANELS),
  };
}

/** A new query is a step that the browser's Back button can undo. */
export function writeLink({ sql, params, sort, chart, panels }, isNewStep = false) {
  const pairs = [["q", sql]];
  for (const [name, value] of params) pairs.push([`$${name}`, value]);
  for (const [name, descends] of sort) pairs.push([descends ? "desc" : "asc", name]);
  if (chart) pairs.push(["chart", chart.kind]);
  if (chart && chart.kind !== "none") {
    pairs.push(["x", chart.x], ...chart.y.map((name) => ["y", name]), ...chart.by.map((name) => ["by", name]));
    if (chart.only !== null) pairs.push(["only", chart.only]);
    if (chart.isRelative) pairs.push(["relative", "1"]);
  }
  for (const name of panels) pairs.push(["panel", name]);
  const fragment = `#${new URLSearchParams(pairs)}`;
  if (fragment !== location.hash) history[isNewStep ? "pushState" : "replaceState"](null, "", fragment);
}
