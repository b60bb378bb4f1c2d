// The list of tables and streams, with their sizes and rates, and the columns of the one in view.

import { byId, element, KeyedList, moveByArrows, setText, span } from "./dom.js";
import { listTables, may, user } from "./gateway.js";
import { grouped, rate } from "./values.js";

const MAX_ROWS = 10000;
const POLL_MS = 5000;
const GROUPS = ["", "Streams", "System"];

const groupOf = ({ system, kind }) => (system ? 2 : kind === "stream" ? 1 : 0);

export class Tables {
  /** Null until they have been listed. */
  tables = null;
  #statistics = new Map();
  #states = new Map();
  #current = null;
  #listed = null;
  #versions = null;
  #list = new KeyedList(byId("tables"), (key) => (GROUPS.includes(key) ? heading(key) : this.#entry()));

  /** `onChange` is called when definitions or sizes have changed, and told which. */
  constructor(connection, { onChoose, onChange }) {
    Object.assign(this, { connection, onChoose, onChange });
    const watch = (sql, take) => connection.query({ sql, count: MAX_ROWS }, (query) => query.loading === null && take(query.records()));
    if (may("read", "LVTables")) watch("SELECT Name, StatusENUM, hash(Fields), CreateTime FROM LVTables", (rows) => this.#takeStates(rows));
    else setInterval(() => this.refresh(), POLL_MS);
    this.awaitsSizes = may("read", "LiveViewStatistics");
    if (this.awaitsSizes) {
      watch("SELECT TableName, Kind, RecordCount, InboundTuplesPerSec FROM LiveViewStatistics", (rows) => {
        this.#statistics = new Map(rows.map((row) => [`${row.Kind}/${row.TableName}`, row]));
        this.awaitsSizes = false;
        this.#draw();
        onChange(false);
      });
    }
    const filter = byId("table-filter");
    filter.oninput = () => this.#draw();
    filter.onkeydown = (event) => {
      if (event.key === "Enter") byId("tables").querySelector("button:enabled")?.click();
    };
    moveByArrows(byId("side"), () => "input, button:enabled");
  }

  async refresh() {
    const all = this.connection.isOpen && user.rights.list.length && (await listTables().catch(() => null));
    if (!all || JSON.stringify(all) === this.#listed) return;
    this.#listed = JSON.stringify(all);
    this.tables = all.sort((a, b) => groupOf(a) - groupOf(b) || a.name.localeCompare(b.name));
    this.show(this.#current);
    this.onChange(true);
  }

  sizeOf({ kind, name }) {
    return this.#statistics.get(`${kind}/${name}`)?.RecordCount ?? null;
  }

  /** Marks and describes a table. */
  show(name) {
    this.#current = name;
    this.#draw();
    const table = this.tables?.find((each) => each.name === name);
    byId("about").hidden = !table;
    if (!table) return;
    setText(byId("about-name"), name);
    setText(byId("about-text"), table.description ?? "");
    const line = ([field, type]) => {
      const key = table.key.includes(field) ? span("key", "key") : "";
      return element("div", { className: "field", title: `${field} ${type}` }, span("", field), key, span("", type));
    };
    byId("about-fields").replaceChildren(...Object.entries(table.schema).map(line));
  }

  #takeStates(rows) {
    this.#states = new Map(rows.map(({ Name, StatusENUM }) => [Name, StatusENUM]));
    this.#draw();
    const versions = JSON.stringify(rows);
    if (versions === this.#versions) return;
    this.#versions = versions;
    this.refresh();
    this.onChange(true);
  }

  #draw() {
    const wanted = byId("table-filter").value.trim().toLowerCase();
    const found = (this.tables ?? []).filter(({ name }) => name.toLowerCase().includes(wanted));
    // Tab stops at one of them, and the arrows reach the rest.
    const usable = found.filter(({ name }) => may("read", name));
    this.tabStop = usable.find(({ name }) => name === this.#current) ?? usable[0];
    const items = GROUPS.flatMap((title, at) => {
      const members = found.filter((table) => groupOf(table) === at);
      return members.length && title ? [title, ...members] : members;
    });
    const isBare = this.tables?.every(({ system }) => system) && may("list", "*");
    const hint = isBare ? "No tables yet. Try tickplant load FILE --into NAME" : "";
    setText(byId("tables-empty"), wanted ? (found.length ? "" : "No table has such a name.") : hint);
    this.#list.show(items, (item) => (item.name ? `/${item.name}` : item));
  }

  #entry() {
    const [label, size, inflow] = [span(""), span(""), span("")];
    const node = element("button", { className: "listing" }, label, size, inflow);
    const update = (table) => {
      const { RecordCount = null, InboundTuplesPerSec = null } = this.#statistics.get(`${table.kind}/${table.name}`) ?? {};
      const state = this.#states.get(table.name) ?? "running";
      const isWell = state === "running" || table.system;
      setText(label, table.name);
      setText(size, !isWell ? state : RecordCount === null ? "" : grouped(RecordCount));
      setText(inflow, !isWell || InboundTuplesPerSec === null ? "" : rate(Number(InboundTuplesPerSec)));
      size.dataset.tone = isWell ? "quiet" : state === "failed" ? "bad" : "warn";
      node.disabled = !may("read", table.name);
      node.title = node.disabled ? "You may not read this" : table.name;
      node.ariaCurrent = String(table.name === this.#current);
      node.tabIndex = table === this.tabStop ? 0 : -1;
      node.onclick = () => this.onChoose(table);
    };
    return { node, update };
  }
}

const heading = (title) => ({ node: element("div", { className: "listing heading" }, span("", title)), update() {} });
