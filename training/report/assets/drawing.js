// Text, scales and legends in SVG. Names enter the page as text nodes only, never as markup.
// A drawing is a list of strips, { height, nodes }, laid out in CSS pixels for a given width.
// Its text is therefore never scaled down, and a printed page can break between two strips.
const TEXT_COLOR = "#1d2733", LABEL_COLOR = "#4d5a68", RULE_COLOR = "#e3e8ed";
const FONT_FAMILY = "Helvetica, Arial, sans-serif", FONT_SIZE = 12, LINE_HEIGHT = 15;
const formatShort = (value) => String(+value.toPrecision(3));
const getUnique = (items) => [...new Set(items)];
const decodeBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const splitIntoRows = (items, length) =>
  Array.from({ length: Math.ceil(items.length / length) }, (_, n) => items.slice(n * length, (n + 1) * length));

async function decompressBytes(text) {
  const stream = new Blob([decodeBase64(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function populateNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity));
  return node;
}
const createHtml = (tag, attributes, ...children) =>
  populateNode(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes, ...children) =>
  populateNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const createRootSvg = (width, height, ...children) =>
  createSvg("svg", {
    width, height, viewBox: `0 0 ${width} ${height}`,
    "font-family": FONT_FAMILY, "font-size": FONT_SIZE, fill: LABEL_COLOR,
  }, children);
const translateNodes = (x, y, ...nodes) => createSvg("g", { transform: `translate(${x},${y})` }, nodes);

const textContext = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
function measureText(text, isBold = false) {
  textContext.font = `${isBold ? "bold " : ""}${FONT_SIZE}px ${FONT_FAMILY}`;
  return textContext.measureText(text).width;
}
const measureWidest = (texts) => Math.max(0, ...texts.map((text) => measureText(text)));

// Breaks `text` into lines within `maxWidth`: at separators if possible, and else inside a word.
function wrapText(text, maxWidth, isBold = false) {
  const fits = (line) => measureText(line.trim(), isBold) <= maxWidth, lines = [""];
  for (const word of text.split(/(?<=[_ /]|\w-)/)) {
    for (const part of fits(word) ? [word] : word) {
      if (lines.at(-1) && !fits(lines.at(-1) + part)) lines.push("");
      lines.push(lines.pop() + part);
    }
  }
  return lines.map((line) => line.trim()).filter(Boolean);
}

const drawLabel = (x, y, text, anchor = "middle", attributes = {}) =>
  createSvg("text", { x, y, "text-anchor": anchor, ...attributes }, text);
const drawLines = (x, top, lines, anchor, attributes) =>
  lines.map((line, n) => drawLabel(x, top + FONT_SIZE + LINE_HEIGHT * n, line, anchor, attributes));
const TITLE_STYLE = { fill: TEXT_COLOR, "font-weight": "bold" };
const drawRule = (x1, y1, x2, y2) => createSvg("line", { x1, y1, x2, y2, stroke: RULE_COLOR });

function drawTextStrip(text, width, isTitle = false) {
  const lines = wrapText(text, width - 4, isTitle);
  const nodes = drawLines(1, 0, lines, "start", isTitle ? TITLE_STYLE : {});
  return { height: LINE_HEIGHT * lines.length + 6, nodes };
}

// `entries` are [name, color] or [name, color, opacity].
function drawLegend(entries, width) {
  let [x, y, bottom] = [0, 0, 0];
  const nodes = entries.map(([name, fill, opacity = 1]) => {
    const lines = wrapText(name, width - 20), entryWidth = 17 + measureWidest(lines);
    if (x + entryWidth > width) [x, y] = [0, bottom];
    const entry = translateNodes(x, y,
      createSvg("rect", { class: "swatch", y: 2, width: 11, height: 11, rx: 2, fill, opacity }),
      drawLines(16, 0, lines, "start"));
    [x, bottom] = [x + entryWidth + 16, Math.max(bottom, y + LINE_HEIGHT * lines.length + 3)];
    return entry;
  });
  return { height: bottom + 6, nodes };
}

function computeExtent(values) {
  let low = Infinity, high = -Infinity;
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  if (low > high) return [0, 1];
  const margin = high - low > 1e-9 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
  return [low - margin, high + margin];
}

// A function from values to pixels, with about `tickCount` round values as its `ticks`.
function createScale([low, high], from, to, tickCount, log = false) {
  const transform = log ? Math.log10 : (value) => value;
  const margin = (transform(high) - transform(low)) * 0.04;
  const [start, end] = [transform(low) - margin, transform(high) + margin];
  const toPixel = (value) => from + ((transform(value) - start) / (end - start)) * (to - from);
  const roughStep = (end - start) / tickCount, power = 10 ** Math.floor(Math.log10(roughStep));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= roughStep * 0.8);
  const tickStep = log ? Math.max(1, step) : step;
  toPixel.ticks = [];
  for (let n = Math.ceil(start / tickStep); n * tickStep <= end; n++) {
    toPixel.ticks.push(+(log ? 10 ** (n * tickStep) : n * tickStep).toPrecision(10));
  }
  if (log && end - start < 3) {
    toPixel.ticks = [1, 3, 10, 30, 100, 300, 1e3, 3e3]
      .map((factor) => +formatShort(factor * 10 ** Math.floor(start)))
      .filter((value) => transform(value) >= start && transform(value) <= end);
  }
  if (toPixel.ticks.length < 2) toPixel.ticks = [+formatShort(low), +formatShort(high)];
  return toPixel;
}

function formatTick(value) {
  const size = Math.abs(value);
  const text = size >= 1e6 || (size > 0 && size < 1e-3) ? value.toExponential() : String(value);
  return text.replace(/^-/, "−");
}

// The vertical axis of a plot from `top` to `bottom`. Its `width` is that of its title and labels.
function layOutYAxis(range, top, bottom, title) {
  const scale = createScale(range, bottom, top, (bottom - top) / 45);
  const parts = measureText(title) > bottom - top ? title.split(/ (?=\()/) : [title];
  const lines = parts.flatMap((part) => wrapText(part, bottom - top));
  const width = LINE_HEIGHT * lines.length + measureWidest(scale.ticks.map(formatTick)) + 14;
  const draw = (left, right) => [
    createSvg("g", { transform: "rotate(-90)" }, drawLines(-(top + bottom) / 2, 1, lines)),
    scale.ticks.map((value) => [
      drawRule(left, scale(value), right, scale(value)),
      drawLabel(left - 5, scale(value) + 4, formatTick(value), "end"),
    ]),
  ];
  return { scale, width, draw };
}

// Labels the ticks of `x` below `top`. Every nth is kept so that none overlap, all within `limits`.
function drawXTicks(x, top, limits, format = formatTick) {
  const labelWidth = measureWidest(x.ticks.map(format));
  const overlaps = (ticks) => ticks.some((value, n) => n && x(value) - x(ticks[n - 1]) < labelWidth + 6);
  let ticks = x.ticks;
  for (let step = 2; overlaps(ticks); step++) ticks = x.ticks.filter((_, n) => n % step === 0);
  return ticks.map((value) => {
    const halfWidth = measureText(format(value)) / 2 + 1;
    const middle = Math.min(Math.max(x(value), limits[0] + halfWidth), limits[1] - halfWidth);
    return [
      createSvg("path", { d: `M${x(value)},${top}v4`, stroke: LABEL_COLOR }),
      drawLabel(middle, top + 16, format(value)),
    ];
  });
}
