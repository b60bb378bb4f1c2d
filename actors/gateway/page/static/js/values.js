// A value is null, or the text that the gateway wrote, or `[start of a long text, its whole length]`.
// Only a chart's coordinates, and the page's own statistics, ever become JavaScript numbers.

const NUMBERS = new Set(["int", "long", "double", "decimal"]);

export function fieldOf([name, type]) {
  const kind = type.split("(")[0];
  return { name, type, kind, isNumber: NUMBERS.has(kind), isTime: kind === "timestamp" };
}

export const textOf = (value) => (Array.isArray(value) ? `${value[0]}…` : value);

export const isSame = (a, b) => a === b || (Array.isArray(a) && Array.isArray(b) && a[0] === b[0] && a[1] === b[1]);

/** 1 if a number rose, -1 if it fell, and otherwise 0. A column's decimals all have the same places. */
export function direction(field, before, after) {
  if (!field.isNumber || before === null || after === null) return 0;
  const read = field.kind === "double" ? Number : (text) => BigInt(text.replace(".", ""));
  const [a, b] = [read(before), read(after)];
  return (b > a) - (b < a);
}

/** How many characters follow the whole part of a number, or the seconds of a time. */
export const tailLength = (text) => /\.\d*(?:e.*)?/.exec(text)?.[0].length ?? 0;

export function coordinate(field, value) {
  if (value === null) return null;
  const number = field.isTime
    ? Date.parse(`${value.slice(0, 19)}Z`) / 1000 + Number(`0${value.slice(19, -1)}`)
    : Number(value);
  return Number.isFinite(number) ? number : null;
}

export const plainTime = (text) => text.replace("T", " ").replace("Z", "");

export const grouped = (whole) => String(whole).replace(/\B(?=(\d{3})+$)/g, ",");

export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

export function rate(perSecond) {
  if (perSecond >= 999500) return `${(perSecond / 1e6).toFixed(1)}M`;
  if (perSecond >= 9999.5) return `${Math.round(perSecond / 1e3)}k`;
  return perSecond > 0 && perSecond < 0.95 ? perSecond.toFixed(1) : grouped(Math.round(perSecond));
}

export function duration(milliseconds) {
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds < 1) return "<1 s";
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

export const clockTime = (date) => date.toISOString().slice(11, 19);
