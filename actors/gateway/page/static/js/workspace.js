// One query, with its grid, its chart and its state, kept in step with the link.

import { canDraw, fits, guessKind, guessPlan } from "./chart-plan.js";
import { Chart } from "./chart.js";
import { byId, notify, setState, setText } from "./dom.js";
import { Editor, firstSource } from "./editor.js";
import { downloadCsv } from "./gateway.js";
import { Grid } from "./grid.js";
import { writeLink } from "./link.js";
import { counted, duration } from "./values.js";

const MAX_REQUEST_LENGTH = 150000;

export class Workspace {
  #query = null;
  #fields = null;
  #plan = { kind: "none" };

  /** `view` is what the link holds. `onSource` hears the name of the table that each query reads. */
  constructor(connection, view, onSource) {
    Object.assign(this, { connection, view, onSource });
    this.editor = new Editor((sql, params) => this.run(sql, params));
    this.chart = new Chart(connection, (plan) => this.#choose(plan));
    this.grid = new Grid({
      onSort: (sort) => {
        this.view.sort = sort;
        this.#query.move({ sort });
        writeLink(this.view);
      },
      onRowChosen: (row) => {
        const only = this.chart.seriesOf(row);
        if (only !== null && only !== this.#plan.only) this.#choose({ ...this.#plan, only });
      },
    });
    for (const button of byId("chart-kinds").children) button.onclick = () => this.#choose(guessPlan(button.value, this.#query));
    byId("download").onclick = () => this.#download();
    byId("copy-link").onclick = () => this.#copyLink();
    setInterval(() => this.showState(), 250);
  }

  /** With only new parameters, the sorting and the chart stay. */
  run(sql, params = new Map()) {
    if (sql !== this.view.sql) Object.assign(this.view, { sort: [], chart: null });
    else if (this.view.chart) this.view.chart = { ...this.view.chart, only: null };
    writeLink(Object.assign(this.view, { sql, params }), true);
    this.open();
  }

  open() {
    const { sql, params, sort } = this.view;
    this.#query?.close();
    this.#query = this.#fields = null;
    this.editor.show(sql, params);
    this.editor.showError(null);
    this.grid.clear();
    this.#draw({ kind: "none" });
    const request = { sql, params: Object.fromEntries(params), sort, ...this.grid.window(), start: 0 };
    if (JSON.stringify(request).length > MAX_REQUEST_LENGTH) {
      this.editor.showError("the query and its parameters are too long for this page; shorten them", sql);
    } else if (sql.trim()) {
      this.#query = this.connection.query(request, (query) => this.#show(query));
    }
    document.title = [firstSource(sql), "tickplant"].filter(Boolean).join(" · ");
    this.onSource(firstSource(sql));
    this.showState();
  }

  /** A query that failed may work now that the tables have changed. */
  retry() {
    if (this.#query?.error) this.#query.reopen();
  }

  nextChart() {
    const usable = [...byId("chart-kinds").children].filter(({ disabled }) => !disabled);
    usable[(usable.findIndex(({ value }) => value === this.#plan.kind) + 1) % usable.length]?.click();
  }

  showState() {
    const query = this.#query;
    const hasRows = Boolean(query && !query.error && this.#fields);
    const [tone, state, detail] = this.#state();
    setState(byId("result-state"), tone, state);
    setText(byId("result-rows"), hasRows ? counted(query.total, "row") : "");
    setText(byId("result-age"), detail);
    document.querySelector("main").classList.toggle("outdated", hasRows && !query.isCurrent);
    byId("download").disabled = !hasRows || !this.connection.isOpen;
    for (const button of byId("chart-kinds").children) {
      button.disabled = !hasRows || !canDraw(button.value, query.fields);
      button.ariaPressed = String(hasRows && button.value === this.#plan.kind);
    }
    const isEmpty = hasRows && !query.total && query.loading === null;
    const hint = query || this.view.sql.trim() ? "" : "Choose a table, or type a query and press Enter.";
    setText(byId("result-empty"), isEmpty ? "No rows yet. They will appear here as they come." : hint);
  }

  #state() {
    const query = this.#query;
    if (!query) return ["quiet", "No query", ""];
    const since = duration(performance.now() - query.changedAt);
    const age = !this.#fields ? "" : query.hasChanged ? `last change ${since} ago` : `no change since it opened, ${since} ago`;
    if (!this.connection.isOpen) return ["bad", "Disconnected", age];
    if (query.error) return ["bad", "Failed", ""];
    if (query.loading !== null) return ["quiet", "Loading", query.loading ? `${counted(query.loading, "row")} read` : ""];
    return query.isStale ? ["warn", "Stale", `its source is out of reach; ${age}`] : ["good", "Live", age];
  }

  #show(query) {
    this.editor.showError(query.error, query.request.sql);
    if (query.error) {
      this.#fields = null;
      this.grid.clear();
      this.#draw({ kind: "none" });
    } else if (query.loading === null) {
      this.grid.show(query);
      if (query.fields !== this.#fields) {
        const chosen = this.view.chart;
        this.#fields = query.fields;
        this.#draw(chosen && fits(chosen, query.fields) ? chosen : guessPlan(chosen?.kind ?? guessKind(query), query));
      }
    }
    this.showState();
  }

  #choose(plan) {
    writeLink(Object.assign(this.view, { chart: plan }));
    this.#draw(plan);
    this.showState();
  }

  #draw(plan) {
    this.chart.show((this.#plan = plan), this.#query);
  }

  async #download() {
    notify("Downloading…");
    try {
      await downloadCsv(this.#query.request, firstSource(this.view.sql) ?? "result");
    } catch ({ message }) {
      notify(`Could not download: ${message}`, "bad");
    }
  }

  async #copyLink() {
    writeLink(this.view);
    try {
      await navigator.clipboard.writeText(location.href);
      notify("Copied a link to this view");
    } catch {
      notify("The browser would not copy. The link is in its address bar.", "bad");
    }
  }
}
