// Box plots. `chart.boxes` is [emulator][category][minimum, quartiles, maximum], and `chart.legend`
// has the [name, color] of each emulator.
const MIN_BOX_PITCH = 10, MIN_CATEGORY_WIDTH = 76, MIN_BOX_PANEL_WIDTH = 165;

// The axis spans the boxes, extended by that span on each side for the whiskers, so that one
// outlier does not compress the other boxes.
function computeBoxRange(boxes) {
  const [low, high] = computeExtent(boxes.flat());
  const [first, last] = computeExtent(boxes.flatMap((box) => box.slice(1, 4))), span = last - first;
  return [Math.max(low, first - span), Math.min(high, last + span)];
}

// An upright box at `x`. `y` maps the values of `range` to pixels.
function drawBox(values, x, halfWidth, y, range, color, name) {
  if (!values.length || values.includes(null)) return [];
  const [minimum, lower, median, upper, maximum] = values.map((value) =>
    y(Math.min(Math.max(value, range[0]), range[1])));
  return createSvg("g", { stroke: color, fill: color },
    createSvg("title", {}, `${name}: ${values.map(formatShort).join(", ")}`),
    createSvg("path", { d: `M${x},${minimum}V${lower}M${x},${upper}V${maximum}` }),
    values[0] < range[0] ? createSvg("path", { d: `M${x - 3},${minimum}h6l-3,6z` }) : [],
    values[4] > range[1] ? createSvg("path", { d: `M${x - 3},${maximum}h6l-3,-6z` }) : [],
    createSvg("rect", {
      x: x - halfWidth, y: upper, width: 2 * halfWidth, height: lower - upper, "fill-opacity": 0.35,
    }),
    createSvg("path", { d: `M${x - halfWidth},${median}h${2 * halfWidth}`, "stroke-width": 2.5 }));
}

// A few emulators side by side in each category. Categories that do not fit go in further rows.
function drawBoxes(chart, width) {
  const categoryCount = chart.categories.length;
  const minBand = Math.max(MIN_CATEGORY_WIDTH, (MIN_BOX_PITCH * chart.legend.length) / 0.8);
  const rowCount = Math.ceil(categoryCount / Math.max(1, Math.floor((width - 60) / minBand)));
  const rowLength = Math.ceil(categoryCount / rowCount), bottom = rowCount > 1 ? 190 : 300;
  const range = computeBoxRange(chart.boxes.flat()), axis = layOutYAxis(range, 10, bottom, chart.y);
  const band = (width - axis.width) / rowLength, pitch = Math.min(26, (band * 0.8) / chart.legend.length);
  const strips = splitIntoRows([...chart.categories.entries()], rowLength).map((row) => {
    const labels = row.map(([, category]) => wrapText(category, band - 6));
    const titleTop = bottom + 8 + LINE_HEIGHT * Math.max(...labels.map((lines) => lines.length));
    const right = axis.width + band * row.length;
    const groups = row.map(([categoryIndex, category], column) => {
      const middle = axis.width + band * (column + 0.5);
      return [
        createSvg("rect", { x: middle - band / 2, width: band, height: bottom, opacity: column % 2 ? 0.05 : 0 }),
        chart.legend.map(([name, color], n) =>
          drawBox(chart.boxes[n][categoryIndex], middle + pitch * (n - (chart.legend.length - 1) / 2),
            pitch * 0.38, axis.scale, range, color, `${name}, ${category}`)),
        drawLines(middle, bottom + 4, labels[column]),
      ];
    });
    const title = drawLines((axis.width + right) / 2, titleTop, [chart.x]);
    return { height: titleTop + 22, nodes: [axis.draw(axis.width, right), groups, title] };
  });
  return [drawLegend(chart.legend, width), ...strips];
}

// Many emulators, each on a named row. A category is a panel with a separate axis.
function drawBoxRows(chart, width) {
  const names = chart.legend.map(([name]) => wrapText(name, Math.min(220, 0.45 * width)));
  const left = measureWidest(names.flat()) + 8, edges = [0];
  for (const lines of names) edges.push(edges.at(-1) + LINE_HEIGHT * lines.length);
  const maxColumnCount = Math.max(1, Math.floor((width - left) / MIN_BOX_PANEL_WIDTH));
  const columnCount = Math.min(maxColumnCount, chart.categories.length);
  const cellWidth = (width - left) / columnCount, bottom = edges.at(-1);
  return splitIntoRows([...chart.categories.entries()], columnCount).map((row) => {
    const titles = row.map(([, category]) => wrapText(category, cellWidth - 12, true));
    const top = LINE_HEIGHT * Math.max(...titles.map((lines) => lines.length)) + 6;
    const labels = names.map((lines, n) => [
      createSvg("rect", { y: edges[n], width, height: edges[n + 1] - edges[n], opacity: n % 2 ? 0 : 0.05 }),
      drawLines(left - 6, edges[n], lines, "end"),
    ]);
    const panels = row.map(([categoryIndex, category], column) => {
      const start = left + cellWidth * column;
      const range = computeBoxRange(chart.boxes.map((emulatorBoxes) => emulatorBoxes[categoryIndex]));
      const x = createScale(range, start + 10, start + cellWidth - 16, cellWidth / 55);
      return [
        drawLines(start + 6, -top, titles[column], "start", TITLE_STYLE),
        x.ticks.map((value) => drawRule(x(value), 0, x(value), bottom)),
        drawXTicks(x, bottom, [start + 2, start + cellWidth - 2]),
        drawLines(start + cellWidth / 2, bottom + 20, [chart.y]),
        createSvg("g", { transform: "rotate(90)" }, chart.legend.map(([name, color], n) =>
          drawBox(chart.boxes[n][categoryIndex], (edges[n] + edges[n + 1]) / 2, 4.8,
            (value) => -x(value), range, color, `${name}, ${category}`))),
      ];
    });
    return { height: top + bottom + 48, nodes: translateNodes(0, top, labels, panels) };
  });
}
