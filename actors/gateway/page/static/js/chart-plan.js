// Which columns a chart draws: `{kind, x, y, by, only, isRelative}`.
// For candles, `y` is the open, high, low, close and perhaps volume.

const CANDLE_PARTS = [/^(o$|open|first)/i, /^(h$|hi$|high|max)/i, /^(l$|lo$|low|min(?!ute))/i, /^(c$|close|last)/i];
const VOLUME = /^(v$|vol$|volume|size|qty|quantity)/i;
const PRICE = /price|^(px|mid|last|close|vwap|bid|value)/i;
const SERIES = /symbol|ticker|instrument|^(sym|pair|name)$/i;

const named = (fields, pattern) => fields.find(({ name }) => pattern.test(name));
const namesOf = (fields) => fields.map(({ name }) => name);

export const numbersOf = (fields) => fields.filter(({ isNumber }) => isNumber);
export const axesOf = (fields) => [...fields.filter(({ isTime }) => isTime), ...numbersOf(fields)];
export const labelsOf = (fields) => fields.filter(({ kind }) => ["string", "bool", "int", "long"].includes(kind));

export const hasCandles = (fields) =>
  fields.some(({ isTime }) => isTime) && CANDLE_PARTS.every((part) => named(numbersOf(fields), part));

/** The key's names, if each row is one thing whose time moves on, such as a symbol's latest quote. Otherwise null. */
export function movingKey({ fields, key }, x) {
  const keyFields = key?.map((at) => fields[at]);
  return keyFields?.every(({ name, kind }) => name !== x && kind === "string") ? namesOf(keyFields) : null;
}

export function canDraw(kind, fields) {
  return kind === "none" || numbersOf(fields).length + fields.some(({ isTime }) => isTime) > (kind === "line" ? 1 : 4);
}

export function guessKind({ fields, total }) {
  if (hasCandles(fields)) return "candles";
  // A chart costs the gateway another copy of the result, which for a large one the user should ask for.
  const hasPrices = numbersOf(fields).some(({ name, kind }) => PRICE.test(name) || kind === "decimal");
  return total <= 100000 && hasPrices && fields.some(({ isTime }) => isTime) ? "line" : "none";
}

export function guessPlan(kind, query) {
  const { fields } = query;
  if (kind === "none" || !canDraw(kind, fields)) return { kind: "none" };
  const x = axesOf(fields)[0].name;
  const numbers = numbersOf(fields).filter(({ name }) => name !== x);
  const texts = fields.filter((field) => field.kind === "string");
  const keyTexts = texts.filter((field) => query.key?.includes(fields.indexOf(field)));
  const symbol = named(texts, SERIES);
  const by = namesOf(keyTexts.length && (!symbol || keyTexts.includes(symbol)) ? keyTexts : symbol ? [symbol] : []);
  const fraction = numbers.find((field) => field.kind === "decimal" || field.kind === "double");
  const y =
    kind === "line"
      ? [named(numbers, /^close/i) ?? named(numbers, PRICE) ?? fraction ?? numbers[0]]
      : [...CANDLE_PARTS.map((part, at) => named(numbers, part) ?? numbers[at]), named(numbers, VOLUME)];
  const plan = { kind, x, y: namesOf(y.filter(Boolean)), by, only: null, isRelative: false };
  return { ...plan, isRelative: kind === "line" && hasUnlikeLevels(query, plan) };
}

// On one axis, 1.08 and 150 would be two flat lines.
function hasUnlikeLevels({ fields, rows }, { y, by }) {
  if (!by.length) return false;
  const [valueAt, labelAt] = [y[0], by[0]].map((name) => namesOf(fields).indexOf(name));
  const levels = [...new Map(rows.map(({ cells }) => [cells[labelAt], Number(cells[valueAt])])).values()];
  return Math.min(...levels) > 0 && Math.max(...levels) > 1.1 * Math.min(...levels);
}

/** A link may name columns that the result no longer has. */
export function fits(plan, fields) {
  if (plan.kind === "none") return true;
  const within = (names, allowed) => names.every((name) => namesOf(allowed).includes(name));
  const [least, most] = plan.kind === "line" ? [1, 2] : [4, 5];
  const hasEnough = plan.y.length >= least && plan.y.length <= most;
  return hasEnough && within([plan.x], axesOf(fields)) && within(plan.y, numbersOf(fields)) && within(plan.by, fields);
}
