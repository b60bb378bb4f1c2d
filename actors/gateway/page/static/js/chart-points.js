// A chart's points, from the rows with the greatest x: `{x, ys, label, cells}`, in rising order of x.

import { movingKey } from "./chart-plan.js";
import { coordinate, textOf } from "./values.js";

export const MAX_POINTS = 5000;

export class Points {
  #ofRow = new WeakMap();
  #trail = [];
  #lastOf = new Map();

  constructor(plan, query) {
    const at = (name) => query.fields.findIndex((field) => field.name === name);
    Object.assign(this, { fields: query.fields, xAt: at(plan.x), yAt: plan.y.map(at), byAt: plan.by.map(at) });
    /** Rows that are overwritten have no history but what this page has seen. */
    this.isTrail = plan.kind === "line" && JSON.stringify(movingKey(query, plan.x)) === JSON.stringify(plan.by);
  }

  of({ rows }) {
    const points = rows.map((row) => this.#point(row)).filter(({ x }) => x !== null);
    return this.isTrail ? this.#extend(points) : points.reverse();
  }

  labelOf(cells) {
    return this.byAt.map((at) => textOf(cells[at]) ?? "(null)").join(" · ");
  }

  #point(row) {
    if (!this.#ofRow.has(row)) {
      const { cells } = row;
      const read = (at) => coordinate(this.fields[at], cells[at]);
      this.#ofRow.set(row, { x: read(this.xAt), ys: this.yAt.map(read), label: this.labelOf(cells), cells });
    }
    return this.#ofRow.get(row);
  }

  #extend(points) {
    const fresh = points.filter((point) => this.#lastOf.get(point.label) !== point);
    this.#lastOf = new Map(points.map((point) => [point.label, point]));
    const kept = [...this.#trail, ...fresh].filter(({ label }) => this.#lastOf.has(label));
    return (this.#trail = kept.sort((a, b) => a.x - b.x).slice(-MAX_POINTS));
  }
}
