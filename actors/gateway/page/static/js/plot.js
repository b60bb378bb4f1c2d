// The canvas: uPlot's axes and cursor, with lines or candles on them.

import { colour } from "./theme.js";
import { clockTime } from "./values.js";

const DAY = 86400;
export const SERIES_COLOURS = 8;

function timeLabels(_plot, splits, _axis, _space, step) {
  return splits.map((seconds) => {
    const text = new Date(Math.round(seconds * 1000)).toISOString();
    if (step >= DAY || seconds % DAY === 0) return text.slice(0, 10);
    return step >= 60 ? text.slice(11, 16) : step >= 1 ? clockTime(new Date(text)) : text.slice(11, 23);
  });
}

function numberLabels(suffix) {
  return (_plot, splits, _axis, _space, step) => {
    const places = placesOf(step);
    return splits.map((value) => (Math.abs(value) < 1e15 ? value.toFixed(places) : value.toExponential(3)) + suffix);
  };
}

function placesOf(step) {
  const [digits, exponent] = step.toExponential(1).split("e");
  return Math.min(Math.max(Number(!digits.endsWith("0")) - exponent, 0), 20);
}

export class Plot {
  #plot;
  #zoom = null;
  #data = [[]];
  #tag = null;

  /** `lines` is how many there are, or null for candles. `onCursor` gets the number of a point, or null. */
  constructor(parent, { lines, isTime, suffix, onCursor }) {
    const font = `11px ${getComputedStyle(parent).fontFamily}`;
    const ink = Object.fromEntries(["up", "down", "quiet", "faint", "line", "surface"].map((name) => [name, colour(name)]));
    const [stroke, grid] = [() => ink.quiet, { stroke: () => ink.faint, width: 1 }];
    const axis = { font, stroke, grid, ticks: { show: false }, gap: 6 };
    const line = (_, at) => ({ stroke: colour(`series-${at % SERIES_COLOURS}`), width: 1.25, spanGaps: true, points: { show: false, filter: lonePoint } });
    const unseen = { paths: () => null, points: { show: false } };
    const series = lines === null ? [unseen, unseen, unseen, unseen, { ...unseen, scale: "volume" }] : Array.from({ length: lines }, line);
    const options = {
      width: parent.clientWidth,
      height: parent.clientHeight,
      padding: [8, 0, 0, 12],
      legend: { show: false },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
      cursor: { y: false, points: { show: false }, drag: { setScale: false }, bind: { dblclick: () => () => this.#zoomTo(null) } },
      series: [{}, ...series],
      scales: {
        x: { time: isTime, range: (_, least, most) => this.#zoom ?? this.#span(least, most, lines === null) },
        y: { range: (_, least, most) => padded(least, most, lines === null ? 0.24 : 0.08) },
        volume: { range: (_, _least, most) => [0, (most || 1) * 6] },
      },
      axes: [
        { ...axis, size: 24, space: 90, values: isTime ? timeLabels : numberLabels("") },
        { ...axis, side: 1, space: 32, size: (_, labels) => this.#axisWidth(labels), values: (...given) => this.#clearOfTag(numberLabels(suffix)(...given), ...given) },
      ],
      hooks: {
        setCursor: [({ cursor }) => onCursor(cursor.idx ?? null)],
        setSelect: [(plot) => this.#select(plot)],
        draw: lines === null ? [(plot) => drawCandles(plot, ink), (plot) => drawTag(plot, ink, font, this.#tag)] : [],
      },
    };
    this.#plot = new uPlot(options, [[], ...series.map(() => [])], parent);
    this.resizing = new ResizeObserver(() => this.#plot.setSize({ width: parent.clientWidth, height: parent.clientHeight }));
    this.resizing.observe(parent);
  }

  /** `tag` is the exact text of the last close. */
  show(data, tag = null) {
    [this.#data, this.#tag] = [data, tag];
    this.#plot.setData(data);
  }

  destroy() {
    this.resizing.disconnect();
    this.#plot.destroy();
  }

  /** Half of a label would show from under the tag. */
  #clearOfTag(labels, { scales: { y }, height }, splits) {
    if (this.#tag === null) return labels;
    const reach = ((y.max - y.min) * 15) / (height - 32);
    return labels.map((label, at) => (Math.abs(splits[at] - Number(this.#tag)) < reach ? "" : label));
  }

  #axisWidth(labels) {
    return Math.max(6, this.#tag?.length ?? 0, ...(labels ?? []).map(({ length }) => length)) * 7 + 16;
  }

  #span(least, most, hasCandles) {
    if (least === null) return [null, null];
    const xs = this.#data[0];
    const margin = xs[0] === xs.at(-1) ? Math.max(1, Math.abs(xs[0]) * 1e-12) : hasCandles ? narrowestGap(xs) : 0;
    return [Math.min(least, xs[0]) - margin, Math.max(most, xs.at(-1)) + margin];
  }

  #select(plot) {
    const { left, width } = plot.select;
    if (width < 4) return;
    const span = [plot.posToVal(left, "x"), plot.posToVal(left + width, "x")];
    plot.setSelect({ width: 0, height: 0 }, false);
    this.#zoomTo(span);
  }

  #zoomTo(span) {
    this.#zoom = span;
    this.#plot.setData(this.#data);
  }
}

function padded(least, most, below) {
  if (least === null) return [null, null];
  // An axis cannot be divided more finely than a double.
  const height = Math.max(most - least, Math.abs(most) * 1e-9);
  if (most === least) return [least - (Math.abs(least) / 1000 || 1), most + (Math.abs(most) / 1000 || 1)];
  return [least - height * below, most + height * 0.08];
}

// A line through one point would not be seen.
function lonePoint(plot, series) {
  const values = plot.data[series];
  const first = values.findIndex((value) => value !== null);
  return first >= 0 && first === values.findLastIndex((value) => value !== null) ? [first] : null;
}

const narrowestGap = (xs) => xs.reduce((gap, x, at) => (x > xs[at - 1] ? Math.min(gap, x - xs[at - 1]) : gap), Infinity);

function drawCandles(plot, ink) {
  const { ctx, bbox } = plot;
  const [xs, opens, highs, lows, closes, volumes] = plot.data;
  const place = (value, scale) => Math.round(plot.valToPos(value, scale, true));
  const wick = Math.max(Math.round(devicePixelRatio), 1);
  const room = (narrowestGap(xs) / (plot.scales.x.max - plot.scales.x.min)) * bbox.width;
  const wing = Math.floor(Math.min(Math.max((room * 0.75 - wick) / 2, 0), 7 * wick));
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  xs.forEach((time, at) => {
    const prices = [opens[at], highs[at], lows[at], closes[at]];
    if (prices.includes(null)) return;
    const [x, [open, high, low, close]] = [place(time, "x"), prices.map((price) => place(price, "y"))];
    ctx.fillStyle = closes[at] >= opens[at] ? ink.up : ink.down;
    ctx.globalAlpha = 0.28;
    if (volumes[at] !== null) ctx.fillRect(x - wing, place(volumes[at], "volume"), 2 * wing + wick, bbox.height);
    ctx.globalAlpha = 1;
    ctx.fillRect(x, high, wick, low - high);
    ctx.fillRect(x - wing, Math.min(open, close), 2 * wing + wick, Math.max(Math.abs(close - open), wick));
  });
  ctx.restore();
}

function drawTag(plot, ink, font, text) {
  const { ctx, bbox } = plot;
  const [open, close] = [plot.data[1].at(-1), plot.data[4].at(-1)];
  if (text === null || close === null) return;
  const [y, right, scale] = [Math.round(plot.valToPos(close, "y", true)), bbox.left + bbox.width, devicePixelRatio];
  if (y < bbox.top || y > bbox.top + bbox.height) return;
  ctx.save();
  ctx.fillStyle = close >= open ? ink.up : ink.down;
  ctx.globalAlpha = 0.6;
  for (let x = bbox.left; x < right; x += 5 * scale) ctx.fillRect(x, y, 2 * scale, scale);
  ctx.globalAlpha = 1;
  Object.assign(ctx, { font: `600 ${font.replace("11px", `${11 * scale}px`)}`, textAlign: "left", textBaseline: "middle" });
  ctx.fillRect(right + scale, y - 8 * scale, ctx.measureText(text).width + 10 * scale, 17 * scale);
  ctx.fillStyle = ink.surface;
  ctx.fillText(text, right + 6 * scale, y + scale);
  ctx.restore();
}
