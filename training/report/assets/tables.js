// Tables that fit their width, sort, and can be drawn as SVG.
const PAGE_LENGTH = 12;

// Shows `rows` of `source` in `container`. Columns that do not fit continue in a further table,
// which repeats the columns that name a row.
function layOutTable(source, rows, container) {
  const headings = source.tHead.rows[0], columns = [...headings.cells].map((_, n) => n);
  const keyCount = Number(source.dataset.keyCount);
  const copyRow = (row, indices) => createHtml("tr", {}, indices.map((n) => row.cells[n].cloneNode(true)));
  const buildTable = (indices) => createHtml("table", { class: source.className },
    createHtml("thead", {}, copyRow(headings, indices)),
    createHtml("tbody", {}, rows.map((row) => copyRow(row, indices))));
  container.replaceChildren();
  let remaining = columns.slice(keyCount);
  do {
    let count = remaining.length;
    for (; ; count--) {
      const table = container.appendChild(buildTable([...columns.slice(0, keyCount), ...remaining.slice(0, count)]));
      if (count <= 1 || table.offsetWidth <= container.clientWidth) break;
      table.remove();
    }
    remaining = remaining.slice(count);
  } while (remaining.length);
}

// Returns the table as a drawing, at its natural `width`.
function drawTable(source, rows, container) {
  const table = createHtml("table", { class: source.className },
    [source.tHead.rows[0], ...rows].map((row) => row.cloneNode(true)));
  container.append(table);
  const cells = [...table.rows].map((row, index) => [...row.cells].map((cell) => ({
    lines: wrapText(cell.textContent.trim(), index ? 420 : 110, !index),
    isText: cell.classList.contains("text"),
    fill: cell.classList.contains("shaded") ? convertToHex(getComputedStyle(cell).backgroundColor) : "none",
  })));
  table.remove();
  const widths = cells[0].map((_, n) => 24 + measureWidest(cells.flatMap((row) => row[n].lines)));
  const edges = widths.reduce((sums, width) => [...sums, sums.at(-1) + width], [0]);
  const strips = cells.map((row, index) => {
    const height = LINE_HEIGHT * Math.max(...row.map((cell) => cell.lines.length)) + 8;
    const nodes = row.map(({ lines, isText, fill }, n) => [
      createSvg("rect", { x: edges[n], width: widths[n] - 1, height: height - 1, fill }),
      drawLines(isText ? edges[n] + 6 : edges[n + 1] - 6, 3, lines, isText ? "start" : "end",
        index ? { fill: TEXT_COLOR } : TITLE_STYLE),
    ]);
    return { height, nodes: [nodes, drawRule(0, height - 0.5, edges.at(-1), height - 0.5)] };
  });
  return { width: edges.at(-1), strips };
}

// SVG editors do not read the `oklab()` colours of the style sheet.
function convertToHex(color) {
  textContext.fillStyle = color;
  textContext.fillRect(0, 0, 1, 1);
  const channels = [...textContext.getImageData(0, 0, 1, 1).data.slice(0, 3)];
  return `#${channels.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}

function sortRows(rows, column, sign) {
  const getKey = (row) => row.cells[column].dataset.value;
  if (rows[0].cells[column].classList.contains("text")) {
    const collator = new Intl.Collator("en", { numeric: true });
    return rows.sort((a, b) => sign * collator.compare(a.cells[column].textContent, b.cells[column].textContent));
  }
  // A missing value comes last in both directions.
  return rows.sort((a, b) => !getKey(a) - !getKey(b) || sign * (getKey(a) - getKey(b)));
}

// Adds sorting, a filter and paging to a table of targets, and returns a getter of the rows to show.
function addTargetControls(view, source, redraw) {
  const rows = [...source.tBodies[0].rows], headings = [...source.tHead.rows[0].cells];
  const filter = createHtml("input", { type: "search", "aria-label": "Filter", placeholder: "Sector or region" });
  const status = createHtml("span", {}), moreButton = createHtml("button", { type: "button" }, "Show more");
  let rowLimit = PAGE_LENGTH;
  filter.oninput = redraw;
  moreButton.onclick = () => { rowLimit *= 4; redraw(); };
  view.append(createHtml("div", { class: "choices" }, filter, status, moreButton));
  view.onclick = ({ target: { dataset } }) => {
    if (dataset.target) dispatchEvent(new CustomEvent("opentarget", { detail: JSON.parse(dataset.target) }));
    if (!dataset.column) return;
    const heading = headings[dataset.column], isAscending = heading.ariaSort !== "ascending";
    for (const cell of headings) cell.ariaSort = null;
    heading.ariaSort = isAscending ? "ascending" : "descending";
    sortRows(rows, dataset.column, isAscending ? 1 : -1);
    redraw();
    view.querySelector(`[data-column="${dataset.column}"]`).focus({ preventScroll: true });
  };
  return () => {
    const query = filter.value.toLowerCase();
    const matches = rows.filter((row) => row.cells[0].textContent.toLowerCase().includes(query));
    status.textContent = `${Math.min(rowLimit, matches.length)} of ${matches.length} rows`;
    moreButton.hidden = rowLimit >= matches.length;
    return matches.slice(0, rowLimit);
  };
}

function mountTable(view) {
  const source = view.querySelector("table"), container = createHtml("div", { class: "tables" });
  source.replaceWith(container);
  const redraw = () => layOutTable(source, getRows(), container);
  const getRows = "sortable" in source.dataset
    ? addTargetControls(view, source, redraw) : () => [...source.tBodies[0].rows];
  return { redraw, drawForFile: () => drawTable(source, getRows(), container) };
}
