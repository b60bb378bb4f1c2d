// The gateway's REST routes, and who is logged in.

import { element } from "./dom.js";

const BASE = "lv/api/v1";
const PATIENCE_MS = 40000;
const DOWNLOAD_MS = 600000;

export let user = null;

/** The error has the gateway's own message, and a `status` if it answered. */
async function call(path, { method = "GET", body, patience = PATIENCE_MS } = {}) {
  const content = body ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : {};
  let response;
  try {
    response = await fetch(`${BASE}/${path}`, { method, signal: AbortSignal.timeout(patience), ...content });
  } catch {
    throw new Error("the gateway did not answer");
  }
  if (response.ok) return response;
  const refusal = await response.json().catch(() => null);
  throw Object.assign(new Error(refusal?.error.message ?? response.statusText), { status: response.status });
}

export const whoAmI = async () => (user = await (await call("me", { patience: 5000 })).json());
export const logIn = (credentials) => call("login", { method: "POST", body: credentials });
export const logOut = () => call("logout", { method: "POST" });
export const listTables = async () => (await call("tables")).json();
export const controlActor = (name, action) => call(`actors/${name.split("/").map(encodeURIComponent).join("/")}/${action}`, { method: "POST" });

/** Only so that controls can be disabled. The gateway decides. */
export function may(right, table) {
  const escaped = (pattern) => pattern.replace(/[.+^${}()|\\[\]]/g, "\\$&").replaceAll("*", ".*").replaceAll("?", ".");
  return user.rights[right].some((each) => each === "*" || (table !== "*" && new RegExp(`^${escaped(each)}$`).test(table)));
}

/** Fetched rather than followed as a link, so that a refusal can be shown and half a file is never saved. */
export async function downloadCsv({ sql, params }, name) {
  const named = Object.entries(params).map(([parameter, value]) => [`$${parameter}`, value]);
  const options = new URLSearchParams([["query", sql], ["format", "csv"], ...named]);
  const response = await call(`tables/${encodeURIComponent(name)}/tuples?${options}`, { patience: DOWNLOAD_MS });
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), PATIENCE_MS);
}
