// Small multiples of dots, lines and bands. They share their axes unless `separateAxes`.
const MIN_PANEL_WIDTH = 150, MIN_SEPARATE_PANEL_WIDTH = 230;

// Labels points, within `right`. A label moves down until it is clear of the earlier ones.
function createLabeler(right, bottom) {
  const occupied = [];
  return (pointX, pointY, name) => {
    const width = measureText(name), x = pointX + 7 + width < right ? pointX + 7 : pointX - 7 - width;
    let y = pointY + 4;
    const collides = ([start, end, line]) => x < end && x + width > start && Math.abs(y - line) < 14;
    while (occupied.some(collides)) y += 3;
    if (x < 0 || y > bottom) return [];
    occupied.push([x, x + width, y]);
    return drawLabel(x, y, name, "start", { stroke: "white", "stroke-width": 3, "paint-order": "stroke" });
  };
}

function drawMark(mark, x, y, drawName) {
  const color = mark.color ?? TEXT_COLOR;
  const points = mark.x
    .map((value, n) => [value, mark.y[n], mark.names?.[n]])
    .filter(([a, b]) => Number.isFinite(a) && Number.isFinite(b));
  if (mark.kind === "dots") {
    return points.map(([a, b, name]) => [
      createSvg("circle", { cx: x(a), cy: y(b), r: 4, fill: color, "fill-opacity": 0.8 },
        createSvg("title", {}, `${name}: ${formatShort(a)}, ${formatShort(b)}`)),
      mark.showNames ? drawName(x(a), y(b), name) : [],
    ]);
  }
  const path = points.map(([a, b]) => `${x(a).toFixed(1)},${y(b).toFixed(1)}`).join(" ");
  if (mark.kind === "band") return createSvg("polygon", { points: path, fill: color, opacity: 0.15 });
  // A line of one point shows as a dot.
  return createSvg("polyline", {
    points: points.length === 1 ? `${path} ${path}` : path, fill: "none", stroke: color,
    "stroke-linejoin": "round", "stroke-linecap": "round",
    "stroke-width": points.length === 1 ? 6 : mark.thin ? 0.8 : 2, opacity: mark.thin ? 0.45 : 1,
  }, createSvg("title", {}, mark.name ?? ""));
}

// The names of `categories`, which lie at x = 0, 1, 2 and so on. They are upright if too wide.
function layOutCategories(categories, plotWidth) {
  const pitch = plotWidth / categories.length / 1.08, widest = measureWidest(categories);
  const isRotated = widest > pitch - 6, step = Math.ceil(14 / pitch);
  const draw = (x, top) => categories.map((name, n) => {
    if (!isRotated) return drawLabel(x(n), top + 16, name);
    return n % step ? [] : drawLabel(-top - 4, x(n) + 4, name, "end", { transform: "rotate(-90)" });
  });
  return { height: isRotated ? widest + 8 : 20, draw };
}

const computePanelExtent = (panels, axis) =>
  computeExtent(panels.flatMap((panel) => panel.marks.flatMap((mark) => mark[axis])));

function drawPanelRow(chart, panels, width, columnCount, sharedRanges) {
  const getRange = (panel, axis) => sharedRanges?.[axis] ?? computePanelExtent([panel], axis);
  const titleWidth = (width - 80) / columnCount - (sharedRanges ? 14 : 60);
  const titles = panels.map((panel) => wrapText(panel.title ?? "", titleWidth, true));
  const top = LINE_HEIGHT * Math.max(...titles.map((lines) => lines.length)) + 8;
  const bottom = top + Math.min(chart.height ?? 260, Math.max(120, (0.7 * width) / columnCount));
  const axes = panels.map((panel) => layOutYAxis(getRange(panel, "y"), top, bottom, panel.y ?? chart.y));
  const indent = sharedRanges ? axes[0].width : 0, cellWidth = (width - indent) / columnCount;
  let height = 0;
  const nodes = panels.map((panel, n) => {
    const start = indent + cellWidth * n, axis = axes[n];
    const [left, right] = [start + (sharedRanges ? 0 : axis.width), start + cellWidth - 12];
    const xRange = chart.categories ? [-0.5, chart.categories.length - 0.5] : getRange(panel, "x");
    const x = createScale(xRange, left, right, (right - left) / 55, chart.log);
    const categories = chart.categories && layOutCategories(chart.categories, right - left);
    const xTitle = wrapText(chart.x, right - left), xTitleTop = bottom + (categories?.height ?? 20);
    height = Math.max(height, xTitleTop + LINE_HEIGHT * xTitle.length + 12);
    const drawName = createLabeler(right + 10, bottom);
    const yAxis = sharedRanges && n
      ? axis.scale.ticks.map((value) => drawRule(left, axis.scale(value), right, axis.scale(value)))
      : translateNodes(start - indent, 0, axis.draw(left - start + indent, right - start + indent));
    return [
      drawLines(left, 0, titles[n], "start", TITLE_STYLE),
      yAxis,
      categories ? categories.draw(x, bottom) : drawXTicks(x, bottom, [left - 3, right + 6]),
      drawLines((left + right) / 2, xTitleTop, xTitle),
      panel.marks.map((mark) => drawMark(mark, x, axis.scale, drawName)),
    ];
  });
  return { height, nodes };
}

function drawPanels(chart, availableWidth) {
  const width = Math.min(availableWidth, chart.width ?? Infinity), panelCount = chart.panels.length;
  const maxColumnCount = chart.separateAxes
    ? Math.floor(width / MIN_SEPARATE_PANEL_WIDTH) : Math.floor((width - 36) / MIN_PANEL_WIDTH);
  const rowLength = chart.columns ?? panelCount;
  const columnCount = Math.ceil(rowLength / Math.ceil(rowLength / Math.max(1, Math.min(5, maxColumnCount))));
  const sharedRanges = chart.separateAxes
    ? null : { x: computePanelExtent(chart.panels, "x"), y: computePanelExtent(chart.panels, "y") };
  const rows = splitIntoRows(chart.panels, rowLength).flatMap((row) => splitIntoRows(row, columnCount));
  return [
    drawLegend(chart.legend, availableWidth),
    ...rows.map((panels) => drawPanelRow(chart, panels, width, columnCount, sharedRanges)),
  ];
}
