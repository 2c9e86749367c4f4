// Simulated against emulated series, from the blocks that series.py packs.
const MISSING_LEVEL = 255;

async function unpackBlock(block) {
  const differences = await decompressBytes(block.values);
  const [scales, rsr] = [block.scales, block.rsr].map((text) => new Float32Array(decodeBase64(text).buffer));
  const yearCount = block.years.length, targetCount = block.targets.length;
  return {
    ...block,
    getScore: (layer, target) => rsr[(layer - 1) * targetCount + target],
    readSeries(layer, target, scenario) {
      const n = layer * targetCount + target, start = (n * block.scenarios.length + scenario) * yearCount;
      let level = 0;
      return Array.from(differences.subarray(start, start + yearCount), (difference) => {
        level = (level + difference) % 256;
        return level === MISSING_LEVEL ? NaN : scales[n] + level * scales[n + scales.length / 2];
      });
    },
  };
}

function computeMean(lines) {
  return lines[0].map((_, year) => {
    const finiteValues = lines.map((line) => line[year]).filter(Number.isFinite);
    return finiteValues.reduce((sum, value) => sum + value, 0) / finiteValues.length;
  });
}

// A panel for each row and column of scenarios. `layers` are [layer, color] pairs, and
// `selectedLine` names one line to show alone.
function buildSeriesPanels(block, target, layers, selectedLine) {
  const [rows, columns] = [0, 1].map((role) => getUnique(block.scenarios.map((s) => s[role])).sort());
  const buildPanel = (row, column) => {
    const scenarios = [...block.scenarios.entries()].filter(
      ([, [r, c, line]]) =>
        r === row && c === column && (selectedLine === undefined || line === selectedLine));
    const marks = (scenarios.length ? layers : []).flatMap(([source, color]) => {
      const lines = scenarios.map(([scenario]) => block.readSeries(source, target, scenario));
      const line = { kind: "line", x: block.years, color };
      const thin = lines.map((y, n) => ({ ...line, y, thin: true, name: scenarios[n][1][2] }));
      return [...thin, { ...line, y: computeMean(lines), thin: false }];
    });
    marks.sort((a, b) => b.thin - a.thin);
    return { title: [row, column].filter(Boolean).join(", "), marks };
  };
  return {
    panels: rows.flatMap((row) => columns.map((column) => buildPanel(row, column))),
    columns: columns.length,
    height: rows.length > 1 ? 140 : 280,
  };
}

// Emulated against simulated values, with the diagonal on which they are equal.
function buildScatterPanel(block, target, layers) {
  const readValues = (layer) => block.scenarios.map((_, n) => block.readSeries(layer, target, n)[0]);
  const simulated = readValues(0), names = block.scenarios.map((scenario) => scenario[2]);
  const dots = layers.map(([layer, color]) =>
    ({ kind: "dots", x: simulated, y: readValues(layer), names, color }));
  const extent = computeExtent([...simulated, ...dots.flatMap((mark) => mark.y)]);
  const diagonal = { kind: "line", x: extent, y: extent, color: null, thin: true };
  return { panels: [{ marks: [diagonal, ...dots] }], width: 620, height: 440 };
}

// Adds the menus to `view`, and returns the function that draws their selection.
async function prepareSeries(chart, view, redraw) {
  const blocks = await Promise.all(chart.blocks.map(unpackBlock));
  const targets = blocks.toReversed().flatMap((block) => block.targets);
  const typical = new Map(chart.typical), units = new Map(Object.entries(chart.units));
  const names = ["Emulator", "Against", "Validation", "Sector", "Region", chart.lineLabel];
  const menus = names.map((name, n) => createMenu(name, () => {
    if (menus[n] === sector) listRegions();
    redraw();
  }));
  const [emulator, other, scheme, sector, region, line] = menus;

  function listRegions(preferred = typical.get(sector.value)) {
    const regions = targets.filter(([name]) => name === sector.value).map(([, name]) => name);
    region.setOptions(getUnique(regions), preferred);
  }

  function selectTarget([sectorName, regionName, schemeName]) {
    emulator.setOptions(chart.emulators, chart.emulators[0]);
    scheme.setOptions(chart.schemes, schemeName);
    sector.setOptions(getUnique([...chart.typical, ...targets].map(([name]) => name)), sectorName);
    listRegions(regionName);
  }

  function describeSubsampling(block) {
    const [scenarioCount, yearCount] = block.fullSize;
    if (block.scenarios.length === scenarioCount && block.years.length === yearCount) return "";
    const detailNote = block === blocks[0] || !typical.has(sector.value)
      ? "" : ` ${typical.get(sector.value)} is shown in more detail.`;
    const yearNote = chart.hasSeries ? `, in ${block.years.length} of ${yearCount} years` : "";
    return `To keep the report small, it draws ${block.scenarios.length} of ${scenarioCount} `
      + `scenarios${yearNote}.${detailNote} predictions.nc has them all.`;
  }

  function drawSelection(width) {
    const isSelected = ([sectorName, regionName]) =>
      sectorName === sector.value && regionName === region.value;
    const block = blocks.find((candidate) => candidate.targets.some(isSelected));
    const target = block.targets.findIndex(isSelected);
    const emulatorIndices = getUnique([emulator.index, other.index - 1]).filter((index) => index >= 0);
    const layers = emulatorIndices.map((index) =>
      [1 + index * chart.schemes.length + scheme.index, chart.colors[index]]);
    const legend = layers.map(([layer, color], n) => {
      const score = block.getScore(layer, target);
      const scoreText = Number.isFinite(score) ? `RSR ${formatShort(score)}` : "no score";
      return [`${chart.emulators[emulatorIndices[n]]} (${scoreText})`, color];
    });
    line.setOptions(["(all)", ...getUnique(block.scenarios.map((s) => s[2])).sort()]);
    const quantity = sector.value + (units.get(sector.value) ? ` (${units.get(sector.value)})` : "");
    const panels = chart.hasSeries ? {
      ...buildSeriesPanels(block, target, [[0, null], ...layers], line.index ? line.value : undefined),
      legend: [["Simulated", TEXT_COLOR], ...legend],
      x: "Year",
      y: quantity,
    } : { ...buildScatterPanel(block, target, layers), legend, x: `Simulated ${quantity}`, y: `Emulated ${quantity}` };
    return [...drawPanels(panels, width), drawTextStrip(describeSubsampling(block), width)];
  }

  other.setOptions(["(none)", ...chart.emulators]);
  selectTarget([]);
  const shownMenus = menus.filter((menu) => chart.hasSeries || menu !== line);
  view.prepend(createHtml("div", { class: "choices" }, shownMenus.map((menu) => menu.node)));
  addEventListener("opentarget", ({ detail }) => {
    selectTarget(detail);
    redraw();
    view.closest("figure").scrollIntoView();
  });
  return drawSelection;
}
