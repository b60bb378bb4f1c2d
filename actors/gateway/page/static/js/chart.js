// The live chart. It has a window of its own onto the grid's result, in the order of its x column.

import { cellParts } from "./cells.js";
import { ChartControls } from "./chart-controls.js";
import { MAX_POINTS, Points } from "./chart-points.js";
import { byId, element, setText, span } from "./dom.js";
import { Plot, SERIES_COLOURS } from "./plot.js";
import { onThemeChange } from "./theme.js";
import { grouped, plainTime } from "./values.js";

const CANDLE_LETTERS = ["O", "H", "L", "C", "V"];

export class Chart {
  #plan = { kind: "none" };
  #query = null;
  #source = null;
  #plot = null;
  #plotShape = null;
  #points = [];
  #lines = [];
  #cursor = null;

  constructor(connection, onChange) {
    this.connection = connection;
    this.controls = new ChartControls((change) => onChange({ ...this.#plan, ...change }));
    onThemeChange(() => {
      this.#plotShape = null;
      this.#draw();
    });
  }

  /** `result` is the grid's query, whose columns the plan fits. */
  show(plan, result) {
    const layoutOf = ({ kind, x, y, by }) => JSON.stringify([kind, x, y, by]);
    const isSameSource = result?.fields === this.#source?.fields && layoutOf(plan) === layoutOf(this.#plan);
    this.#plan = plan;
    byId("chart").hidden = plan.kind === "none";
    if (!isSameSource) {
      this.#query?.close();
      this.#query = this.#source = null;
      if (plan.kind === "none") return;
      const { sql, params } = result.request;
      this.#source = new Points(plan, result);
      const window = { columns: [plan.x, ...plan.y, ...plan.by], sort: [[plan.x, true]], count: MAX_POINTS };
      this.#query = this.connection.query({ sql, params, ...window }, () => this.#draw());
      this.result = result;
    }
    this.#draw();
  }

  /** The series that a row of the result belongs to, if the chart shows one series at a time. */
  seriesOf(row) {
    const isOneAtATime = this.#plan.kind === "candles" || this.#plan.only !== null;
    return this.#source && this.#plan.by.length && isOneAtATime ? this.#source.labelOf(row.cells) : null;
  }

  #draw() {
    if (!this.#query) return;
    const [plan, source, query] = [this.#plan, this.#source, this.#query];
    // After a new definition, this query may hear of the new columns before the grid's does.
    const isReady = JSON.stringify(query.fields) === JSON.stringify(source.fields);
    const all = isReady ? source.of(query) : [];
    const labels = [...new Set(all.map(({ label }) => label))].sort();
    const only = plan.by.length ? (plan.only ?? (plan.kind === "candles" ? (labels[0] ?? null) : null)) : null;
    const shown = only === null ? labels.slice(0, Math.floor(SERIES_COLOURS / (plan.kind === "line" ? plan.y.length : 1))) : [only];
    this.#points = all.filter(({ label }) => shown.includes(label));
    this.#lines = plan.kind === "line" ? shown.flatMap((label) => plan.y.map((_, part) => ({ label, part }))) : null;
    this.controls.show(plan, this.result, labels, only);
    this.#prepare();
    const xs = this.#points.map(({ x }) => x);
    if (this.#lines) this.#plot.show([xs, ...this.#lines.map((line) => this.#valuesOf(line))]);
    else {
      const parts = CANDLE_LETTERS.map((_, part) => this.#points.map(({ ys }) => ys[part] ?? null));
      this.#plot.show([xs, ...parts], this.#points.at(-1)?.cells[source.yAt[3]] ?? null);
    }
    this.#drawLegend();
    setText(byId("chart-note"), this.#note(only === null ? shown.length : labels.length, labels.length));
  }

  #prepare() {
    const shape = {
      lines: this.#lines && this.#lines.length,
      isTime: this.#source.fields[this.#source.xAt].isTime,
      suffix: this.#lines && this.#plan.isRelative ? "%" : "",
    };
    const identity = [JSON.stringify(shape), this.#source];
    if (identity.every((part, at) => part === this.#plotShape?.[at])) return;
    this.#plotShape = identity;
    this.#plot?.destroy();
    this.#cursor = null;
    const onCursor = (at) => {
      this.#cursor = at;
      if (this.#source) this.#drawLegend();
    };
    this.#plot = new Plot(byId("plot"), { ...shape, onCursor });
  }

  #valuesOf({ label, part }) {
    const values = this.#points.map((point) => (point.label === label ? point.ys[part] : null));
    if (!this.#plan.isRelative) return values;
    const base = values.find((value) => value);
    return values.map((value) => (value === null || !base ? null : ((value - base) / Math.abs(base)) * 100));
  }

  /** In the gateway's own digits, at the cursor or else at the end. */
  #drawLegend() {
    const { xAt, yAt, fields } = this.#source;
    const upTo = this.#cursor === null ? this.#points : this.#points.slice(0, this.#cursor + 1);
    const last = upTo.at(-1);
    const x = last?.cells[xAt] ?? "";
    setText(byId("legend-x"), fields[xAt].isTime ? plainTime(x) : x);
    if (!last) return byId("legend").replaceChildren();
    const entry = (name, point, part) => {
      const value = point ? cellParts(fields[yAt[part]], point.cells[yAt[part]], 0) : ["–"];
      return span("entry", span("quiet", name), span("", ...value));
    };
    const entries = this.#lines
      ? this.#lines.map(({ label, part }, at) => {
          const name = [label, !label || yAt.length > 1 ? fields[yAt[part]].name : ""].join(" ").trim();
          const made = entry(name, upTo.findLast((point) => point.label === label), part);
          made.prepend(span(`swatch series-${at}`));
          return made;
        })
      : [element("b", {}, last.label), ...yAt.map((_, part) => entry(CANDLE_LETTERS[part], last, part))];
    byId("legend").replaceChildren(...entries);
  }

  #note(shown, series) {
    const { error, loading, total, rows } = this.#query;
    if (error) return error.split("\n")[0];
    if (loading !== null && !rows.length) return "Loading…";
    return [
      this.#source.isTrail && "Changes seen by this page",
      total > rows.length && `Last ${grouped(rows.length)} of ${grouped(total)} rows`,
      series > shown && `${shown} of ${grouped(series)} series`,
      !this.#points.length && "Nothing to draw",
    ]
      .filter(Boolean)
      .join(" · ");
  }
}
