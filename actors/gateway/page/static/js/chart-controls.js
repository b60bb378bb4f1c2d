// The pickers under a chart.

import { axesOf, labelsOf, movingKey, numbersOf } from "./chart-plan.js";
import { byId, element, KeyedList } from "./dom.js";

const CANDLE_PARTS = ["Open", "High", "Low", "Close", "Volume"];
const MAX_CHOICES = 500;

/** A choice is `[label, value]`. Values are never put in the document, so they can be anything. */
function picker(title, onPick) {
  const select = element("select", { ariaLabel: title });
  let [values, shown] = [[], null];
  select.onchange = () => onPick(title, values[select.selectedIndex]);
  function update({ choices, chosen }) {
    values = choices.map(([, value]) => value);
    const wanted = JSON.stringify([choices, chosen]);
    // Touching an open menu would close it.
    if (wanted === shown) return;
    shown = wanted;
    select.replaceChildren(...choices.map(([label]) => element("option", {}, label)));
    select.selectedIndex = values.findIndex((value) => JSON.stringify(value) === JSON.stringify(chosen));
  }
  return { node: element("label", {}, title, select), update };
}

export class ChartControls {
  #pickers = [];
  #list;

  /** `onChange` gets the part of the plan that changed. */
  constructor(onChange) {
    const pick = (title, value) => onChange(this.#pickers.find((each) => each.title === title).change(value));
    this.#list = new KeyedList(byId("chart-controls"), (title) => picker(title, pick));
  }

  show(plan, query, labels, only) {
    const columns = (fields) => fields.map(({ name }) => [name, name]);
    const add = (title, choices, chosen, change) => this.#pickers.push({ title, choices, chosen, change });
    const isLine = plan.kind === "line";
    this.#pickers = [];
    if (plan.by.length) {
      const listed = [...new Set([...labels.slice(0, MAX_CHOICES), ...(only === null ? [] : [only])])];
      const choices = [...(isLine ? [["all", null]] : []), ...listed.map((label) => [label, label])];
      add("Show", choices, only, (value) => ({ only: value }));
    }
    const splits = [plan.by, movingKey(query, plan.x) ?? [], ...labelsOf(query.fields).map(({ name }) => [name])];
    const distinct = new Map([[], ...splits].map((names) => [JSON.stringify(names), names]));
    const splitChoices = [...distinct.values()].map((names) => [names.join(" · ") || "none", names]);
    add("By", splitChoices, plan.by, (by) => ({ by, only: null }));
    add("X", columns(axesOf(query.fields)), plan.x, (x) => ({ x }));
    (isLine ? ["Y", "And"] : CANDLE_PARTS).forEach((title, at, { length }) => {
      const choices = [...(at === length - 1 ? [["none", null]] : []), ...columns(numbersOf(query.fields))];
      const change = (name) => ({ y: Object.assign([...plan.y], { [at]: name }).filter((each) => each !== null) });
      add(title, choices, plan.y[at] ?? null, change);
    });
    const scales = [["value", false], ["% change", true]];
    if (isLine) add("Scale", scales, plan.isRelative, (isRelative) => ({ isRelative }));
    this.#list.show(this.#pickers, ({ title }) => title);
  }
}
