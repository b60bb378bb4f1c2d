// How a value looks in the grid.

import { span } from "./dom.js";
import { grouped, plainTime, tailLength } from "./values.js";

/** `tail` is the column's longest fraction, on which the others are aligned. */
export function cellParts(field, value, tail) {
  if (value === null) return [span("null", "null")];
  if (Array.isArray(value)) return [...textParts(value[0]), span("null", ` … ${grouped(value[1])} characters`)];
  if (field.isNumber) return numberParts(value, tail);
  if (field.isTime) {
    const text = plainTime(value) + (tail && !tailLength(value) ? "." : "");
    const full = text.padEnd(19 + tail, "0");
    return [span("minor", full.slice(0, 11)), full.slice(11, 23), span("minor", full.slice(23))];
  }
  return textParts(value);
}

// A cell has one line, and what followed a break would not be seen.
const textParts = (text) => text.split(/(\r\n?|\n)/).map((part, at) => (at % 2 ? span("minor", "↵") : part));

// Thousands are parted, and fractions padded, by style alone, so that a copied number is the number.
function numberParts(text, tail) {
  const [, whole, rest] = /^(-?\d*)([^]*)$/.exec(text);
  const groups = whole.replace("-", "").length > 4 ? whole.split(/\B(?=(?:\d{3})+$)/) : [whole];
  const end = span("tail", rest);
  const own = tailLength(text);
  if (own < tail) end.dataset.pad = (own ? "" : ".").padEnd(tail - own, "0");
  return [groups[0], ...groups.slice(1).map((group) => span("thousands", group)), end];
}

const FLASHES = { 1: "up", "-1": "down", 0: "accent" };

const stillness = matchMedia("(prefers-reduced-motion: reduce)");
// Asking a node for its animations would have the browser work out every style.
const running = new WeakMap();

export function flash(node, way) {
  const tint = `color-mix(in srgb, var(--${FLASHES[way]}) ${way ? 15 : 8}%, transparent)`;
  running.get(node)?.cancel();
  node.dataset.moved = FLASHES[way];
  const lit = { backgroundColor: tint, ...(way ? { color: `var(--${FLASHES[way]})` } : {}) };
  const keyframes = [0, 0.3].map((offset) => ({ ...lit, offset }));
  // In a few steps, since each repaints the cell.
  running.set(node, node.animate(keyframes, { duration: 700, easing: `steps(${stillness.matches ? 1 : 7})` }));
}

export function unflash(node) {
  if (!node.dataset.moved) return;
  running.get(node).cancel();
  delete node.dataset.moved;
}
