// A map of the colour classes that maps.py packs, [latitude][longitude] from the south-west.
const MAP_COLORS = [
  "#1d5b96", "#3f84bd", "#7db8e0", "#b4d6ea", "#e2ecee", "#fbe9d8", "#f7c2a5", "#ee8f78", "#d4573f",
  "#a02620",
];
const MAX_MAP_HEIGHT = 500;
const formatDegrees = (value, positive, negative) =>
  `${Math.abs(value)}°${value > 0 ? positive : value < 0 ? negative : ""}`;

// One path for each class, in which consecutive pixels of a row are one rectangle.
function traceClasses(classes, columnCount) {
  const paths = MAP_COLORS.map(() => []);
  for (let start = 0, end = 1; start < classes.length; start = end++) {
    while (end % columnCount && classes[end] === classes[start]) end++;
    const [row, column] = [Math.floor(start / columnCount), start % columnCount];
    if (classes[start]) paths[classes[start] - 1].push(`M${column},${row}h${end - start}v1H${column}z`);
  }
  return paths.map((parts) => parts.join(""));
}

function drawColorBar(chart, width) {
  const pitch = Math.min(44, width / MAP_COLORS.length), left = (width - pitch * MAP_COLORS.length) / 2;
  const x = (value) => left + pitch * (chart.edges.indexOf(value) + 1);
  x.ticks = chart.edges;
  const title = wrapText(chart.label, width);
  const nodes = [
    MAP_COLORS.map((fill, n) => createSvg("rect", { x: left + pitch * n, width: pitch, height: 13, fill })),
    drawXTicks(x, 13, [0, width]),
    drawLines(width / 2, 33, title),
  ];
  return { height: 38 + LINE_HEIGHT * title.length, nodes };
}

function drawMap(chart, paths, availableWidth) {
  const [[west, xStep, columnCount], [south, yStep, rowCount]] = [chart.x, chart.y];
  const [xSpan, ySpan] = [xStep * columnCount, yStep * rowCount];
  const scale = Math.min((availableWidth - 80) / xSpan, MAX_MAP_HEIGHT / ySpan);
  const [width, height] = [xSpan * scale, ySpan * scale];
  const [left, top] = [30 + (availableWidth - width) / 2, 24], bottom = top + height;
  const listTicks = (start, span, length) =>
    createScale([start, start + span], 0, 1, Math.max(2, length / 70)).ticks
      .filter((value) => value >= start && value <= start + span);
  const x = (value) => left + (value - west) * scale;
  x.ticks = listTicks(west, xSpan, width);
  const transform = `translate(${left},${bottom}) scale(${xStep * scale},${-yStep * scale})`;
  const nodes = [
    createSvg("rect", { x: left, y: top, width, height, fill: "#cfd3d8" }),
    createSvg("g", { class: "map", transform, "shape-rendering": "crispEdges" },
      paths.map((d, n) => createSvg("path", { d, fill: MAP_COLORS[n] }))),
    drawXTicks(x, bottom, [0, availableWidth], (value) => formatDegrees(value, "E", "W")),
    drawLines(left + width / 2, bottom + 20, ["Longitude"]),
    drawLabel(-(top + bottom) / 2, left - 55, "Latitude", "middle", { transform: "rotate(-90)" }),
    listTicks(south, ySpan, height).map((value) =>
      drawLabel(left - 5, bottom - (value - south) * scale + 4, formatDegrees(value, "N", "S"), "end")),
  ];
  return [{ height: bottom + 46, nodes }, drawColorBar(chart, availableWidth)];
}

async function prepareMap(chart) {
  const paths = traceClasses(await decompressBytes(chart.classes), chart.x[2]);
  return (width) => drawMap(chart, paths, width);
}
