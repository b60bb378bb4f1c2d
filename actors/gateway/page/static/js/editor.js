// The query box: its colours, its parameters, and errors marked where they are.

import { byId, element, KeyedList, span } from "./dom.js";

const KEYWORDS =
  "select distinct as from where for when pivot values group by having order asc desc limit join left inner asof on " +
  "using within and or not in is null between like ilike case then else end if filter true false interval";
const TOKENS = new RegExp(
  [
    String.raw`(?<comment>--.*|/\*[^]*?(?:\*/|$))`,
    `(?<text>'[^']*'?|"[^"]*"?)`,
    "(?<name>(?:`[^`]*`?)+)",
    String.raw`(?<parameter>\$[\p{L}\p{N}_]+)`,
    String.raw`(?<word>[\p{L}\p{N}_]+)`,
    String.raw`(?<other>\s+|[^])`,
  ].join("|"),
  "gu",
);
const keywords = new Set(KEYWORDS.split(" "));

function tokensOf(sql) {
  return [...sql.matchAll(TOKENS)].map(({ 0: text, index, groups }) => {
    const kind = Object.keys(groups).find((name) => groups[name] !== undefined);
    return { text, index, kind: kind === "word" && keywords.has(text.toLowerCase()) ? "keyword" : kind };
  });
}

export function quoteName(name) {
  const isPlain = /^[A-Za-z_]\w*$/.test(name) && !keywords.has(name.toLowerCase());
  return isPlain ? name : `\`${name.replaceAll("`", "``")}\``;
}

/** The first name after FROM, as it is spelt. */
export function firstSource(sql) {
  const tokens = tokensOf(sql).filter(({ text, kind }) => kind !== "comment" && text.trim());
  const from = tokens.findIndex(({ text }) => text.toLowerCase() === "from");
  return from < 0 ? null : (tokens[from + 1]?.text.replace(/^`|`$/g, "") ?? null);
}

/** A message may end with a line of the query, and a caret under the fault. */
function placeOf(message, sql) {
  const [, reason, line, indent] = /^([^]*)\n {2}(.*)\n {2}( *)\^$/.exec(message) ?? [];
  const start = reason === undefined ? -1 : sql.replaceAll("\t", " ").lastIndexOf(line);
  if (start < 0) return { reason: message, at: null };
  const at = line ? start + [...line].slice(0, indent.length).join("").length : sql.length;
  const lines = sql.slice(0, at).split("\n");
  return { reason, at, where: `${sql.includes("\n") ? `line ${lines.length}, ` : ""}column ${lines.at(-1).length + 1}` };
}

export class Editor {
  #box = byId("sql");
  #values = new Map();
  #names = [];
  #fault = null;
  #inputs = new KeyedList(byId("parameters"), (name) => {
    const input = element("input", { spellcheck: false, autocomplete: "off", placeholder: "value" });
    input.oninput = () => this.#values.set(name, input.value);
    const update = () => (input.value = this.#values.get(name) ?? "");
    return { node: element("label", {}, span("parameter", `$${name}`), input), update };
  });

  constructor(onRun) {
    byId("query").onsubmit = (event) => {
      event.preventDefault();
      onRun(this.#box.value, new Map(this.#names.map((name) => [name, this.#values.get(name) ?? ""])));
    };
    this.#box.oninput = () => this.#draw();
    this.#box.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      byId("query").requestSubmit();
    };
  }

  show(sql, params) {
    if (this.#box.value !== sql) this.#box.value = sql;
    for (const [name, value] of params) this.#values.set(name, value);
    this.#draw();
  }

  showError(message, sql) {
    if (message === (this.#fault?.message ?? null)) return;
    const fault = (this.#fault = message === null ? null : { message, sql, ...placeOf(message, sql) });
    byId("query-error").hidden = !fault;
    byId("query-error").replaceChildren(fault?.reason ?? "", span("quiet", fault?.where ?? ""));
    this.#box.ariaInvalid = String(Boolean(fault));
    this.#draw();
  }

  #draw() {
    const sql = this.#box.value;
    const at = this.#fault?.sql === sql ? this.#fault.at : null;
    const tokens = tokensOf(sql);
    // The space gives a last empty line its height, and a fault at the very end something to mark.
    const parts = [...tokens, { text: " ", index: sql.length, kind: "other" }].map(({ text, index, kind }) => {
      if (at !== null && index <= at && at < index + text.length) return element("mark", {}, text);
      return ["word", "other", "name"].includes(kind) ? text : span(kind, text);
    });
    const shown = new DocumentFragment();
    for (const part of parts) shown.append(part);
    byId("sql-shown").replaceChildren(shown);
    this.#names = [...new Set(tokens.filter(({ kind }) => kind === "parameter").map(({ text }) => text.slice(1)))];
    this.#inputs.show(this.#names, (name) => name);
  }
}
