// Each figure shows the view that its menus name. A view is mounted when it is first shown.
// These resolve to a function from a width to a drawing.
const PREPARE_FUNCTIONS = {
  boxes: (chart) => (width) => drawBoxes(chart, width),
  boxRows: (chart) => (width) => drawBoxRows(chart, width),
  panels: (chart) => (width) => drawPanels(chart, width),
  map: prepareMap,
  series: prepareSeries,
};

// A labelled menu. `setOptions` keeps the selected option if it is among the new ones.
function createMenu(name, onChange) {
  const select = createHtml("select", { "aria-label": name });
  select.onchange = onChange;
  let options = [];
  return {
    node: createHtml("label", {}, name, select),
    get index() { return select.selectedIndex; },
    get value() { return options[select.selectedIndex]; },
    setOptions(newOptions, preferred = this.value) {
      options = newOptions;
      select.replaceChildren(...newOptions.map((text) => new Option(text)));
      select.selectedIndex = Math.max(0, newOptions.indexOf(preferred));
    },
  };
}

async function mountChart(view) {
  const source = view.querySelector("script"), container = createHtml("div", { class: "chart" });
  source.replaceWith(container);
  const draw = await PREPARE_FUNCTIONS[source.dataset.kind](JSON.parse(source.textContent), view, redraw);

  function redraw() {
    // A frame that is still hidden has no width.
    const width = Math.max(container.clientWidth, 240);
    container.replaceChildren(...draw(width).map(({ height, nodes }) => createRootSvg(width, height, nodes)));
  }

  return { redraw, drawForFile: () => ({ width: FILE_WIDTH, strips: draw(FILE_WIDTH) }) };
}

// Returns a function that redraws the figure's current view, synchronously.
function mountFigure(figure) {
  const views = [...figure.querySelectorAll(".view")], mounts = new Map();
  const keys = new Map(views.map((view) => [view, JSON.parse(view.dataset.key)]));
  const menus = JSON.parse(figure.dataset.choices).map((name) => createMenu(name, selectView));
  let current;

  async function selectView() {
    let matchingViews = views;
    menus.forEach((menu, index) => {
      menu.setOptions(getUnique(matchingViews.map((view) => keys.get(view)[index])));
      matchingViews = matchingViews.filter((view) => keys.get(view)[index] === menu.value);
    });
    const [selected] = matchingViews;
    for (const view of views) view.hidden = view !== selected;
    if (!mounts.has(selected)) {
      mounts.set(selected, selected.querySelector("script") ? mountChart(selected) : mountTable(selected));
    }
    const mount = await mounts.get(selected);
    if (!selected.hidden) (current = mount).redraw();
  }

  const buttons = ["svg", "png"].map((format) => {
    const button = createHtml("button", { type: "button" }, `Save ${format.toUpperCase()}`);
    button.onclick = () => saveFigure(figure, current.drawForFile(), format);
    return button;
  });
  figure.querySelector(".choices").append(...menus.map((menu) => menu.node));
  figure.append(createHtml("div", { class: "saving" }, buttons));
  selectView();
  return () => current?.redraw();
}

const redrawFunctions = [...document.querySelectorAll("figure")].map(mountFigure);
const main = document.querySelector("main");
let drawnWidth = main.clientWidth;

function redrawOnWidthChange() {
  if (drawnWidth === (drawnWidth = main.clientWidth)) return;
  for (const redraw of redrawFunctions) redraw();
}

addEventListener("resize", redrawOnWidthChange);
for (const name of ["beforeprint", "afterprint"]) {
  addEventListener(name, () => {
    main.classList.toggle("printing", name === "beforeprint");
    redrawOnWidthChange();
  });
}

// In MLflow's artifact viewer, following a fragment link would replace the report.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  };
}
