"""The report in a real browser."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from matplotlib.image import imread

from emulators.tables import read_ensemble
from tests.support import hostile, shaped_ensembles, synthetic
from tests.support.browser import launch_browser, open_page, requires_chromium
from training import cross_validate
from training.report import write_report

pytestmark = requires_chromium

# Lists text that is outside its image, overlaps other text or is scaled, and tables that overflow.
FIND_LAYOUT_FAULTS = """() => {
  const faults = [];
  for (const svg of document.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect(), boxes = [];
    if (!frame.width) continue;
    if (Math.abs(frame.width - svg.viewBox.baseVal.width) > 1) faults.push("scaled");
    for (const text of svg.querySelectorAll("text")) {
      const a = text.getBoundingClientRect();
      if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1
        || a.bottom > frame.bottom + 1) faults.push(`clipped: ${text.textContent}`);
      if (boxes.some((b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2)) {
        faults.push(`overlaps: ${text.textContent}`);
      }
      boxes.push(a);
    }
  }
  for (const table of document.querySelectorAll(".tables table")) {
    if (table.offsetWidth > table.parentNode.clientWidth) faults.push(table.innerText);
  }
  const main = document.querySelector("main");
  if (main.scrollWidth > main.clientWidth) faults.push("the page scrolls sideways");
  return faults;
}"""


@pytest.fixture(scope="module")
def result():
    return hostile.run_hostile_sweep()


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


def test_report_renders_every_view_and_escapes_names(page, result, monkeypatch):
    # So that the chart for many emulators is drawn too.
    monkeypatch.setattr("training.report.skill.MAX_BOXES", 1)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    write_report(result, "report.html")
    page.goto(Path("report.html").resolve().as_uri())

    figure = page.locator("figure", has_text="Simulated against emulated")
    name, sector = hostile.EMULATORS[0], hostile.SECTORS["sea"]
    selections = {"Emulator": name, "Validation": "rcp left out", "Sector": sector, "Region": "NA"}
    for menu, option in selections.items():
        figure.get_by_label(menu, exact=True).select_option(label=option)
    scores = result.metrics.set_index(["emulator", "cv", "sector", "region"])["rsr"]
    assert f"RSR {scores[name, 'rcp', sector, 'NA']:.3g}" in figure.inner_text()
    # Three RCPs, simulated and emulated, each with three GCMs and their mean.
    assert figure.locator("polyline").count() == 3 * 2 * 4
    figure.get_by_label("Against").select_option(label=hostile.EMULATORS[1])
    assert f"RSR {scores[hostile.EMULATORS[1], 'rcp', sector, 'NA']:.3g}" in figure.inner_text()
    assert figure.locator("polyline").count() == 3 * 3 * 4

    for menu in page.locator("select").all():
        for index in range(menu.locator("option").count()):
            menu.select_option(index=index)
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []
    assert page.locator("h1").text_content() == hostile.SWEEP
    assert page.locator("dd").first.text_content() == hostile.SCRIPT
    assert page.locator("img").count() == 0
    assert page.evaluate("window.broken") is None
    assert errors == []
    assert len(requests) == 1


def open_report(page, ensemble, **settings):
    """Open the report of a linear emulator, and return its result and the page's errors."""
    result, errors = cross_validate(ensemble, {"emulators": {"ols1": {}}, **settings}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: errors.append(message.text))
    write_report(result, "report.html")
    page.goto(Path("report.html").resolve().as_uri())
    return result, errors


def test_report_draws_map_scatter_and_categories(page):
    result, errors = open_report(page, shaped_ensembles.build_grid_ensemble(), cv=["gcm"])
    page.locator(".map").wait_for()
    # Pixel rows run north from -80 degrees, and columns east from 0 degrees.
    find_class = """([x, y]) => [...document.querySelectorAll(".map path")]
        .findIndex((path) => path.isPointInFill(new DOMPoint(x + 0.5, y + 0.5)))"""
    for row in result.metrics.itertuples():
        pixel = [row.lon / 90, (row.lat + 80) / 40]
        assert page.evaluate(find_class, pixel) == min(int(row.rsr * 10), 9)
    assert page.evaluate(find_class, [1, 2]) == -1
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []

    open_report(page, shaped_ensembles.build_timeless_ensemble(), inputs=["degrees"])
    points = page.locator("figure", has_text="Simulated against emulated").locator("circle")
    points.first.wait_for()
    assert points.count() == 24
    assert "Year only" not in page.inner_text("main")

    open_report(page, shaped_ensembles.build_parameter_ensemble())
    figure = page.locator("figure", has_text="How does it respond?")
    figure.get_by_label("Input").select_option(label="solver")
    assert figure.locator(".view:visible circle").count() == 3
    assert errors == []


def show_report(page, result):
    write_report(result, "report.html")
    page.goto(Path("report.html").resolve().as_uri())
    page.locator("figure", has_text="Simulated against").locator("svg").first.wait_for()


@pytest.fixture(scope="module")
def large_result():
    """A sweep whose values are large and negative, so that their labels are wide."""
    drivers, impacts = synthetic.build_tables()
    impacts = impacts.assign(value=-200_000 * impacts["value"], unit="USD2005 per year")
    config = {"inputs": ["global_temperature", "gdp"], "emulators": {"ols1": {}, "ols2": {}}}
    return cross_validate(read_ensemble(drivers, impacts), config)


@pytest.mark.parametrize("result_name", ["result", "large_result"])
def test_nothing_is_clipped_or_scaled_on_desktop_phone_or_paper(page, request, result_name):
    show_report(page, request.getfixturevalue(result_name))
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []
    list_cells = (
        "[...new Set([...document.querySelectorAll('.tables td')].map(c => c.textContent))]"
    )
    cells = sorted(page.evaluate(list_cells))

    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.querySelector('svg').viewBox.baseVal.width < 390")
    assert page.evaluate(FIND_LAYOUT_FAULTS) == []
    assert sorted(page.evaluate(list_cells)) == cells

    page.evaluate(f"""addEventListener("beforeprint", () => window.printed = {{
        faults: ({FIND_LAYOUT_FAULTS})(), width: document.querySelector("svg").viewBox.baseVal.width
    }})""")
    page.pdf(format="A4")
    assert page.evaluate("printed") == {"faults": [], "width": 690}


def save_figure(page, figure, extension):
    with page.expect_download() as download:
        figure.get_by_text(f"Save {extension.upper()}").click()
    download.value.save_as(f"figure.{extension}")
    return Path(f"figure.{extension}")


def test_every_figure_saves_with_its_text(page, large_result):
    show_report(page, large_result)
    texts = {}
    for figure in page.locator("figure").all():
        root = ElementTree.parse(save_figure(page, figure, "svg")).getroot()
        title, *lines = (node.text for node in root.findall(".//{*}text"))
        assert figure.locator("h3").inner_text().startswith(title)
        texts[title] = " ".join(lines)
    for expected in "Simulated ", "ols2 (RSR", "Year", "heat (USD2005 per year)", "\N{MINUS SIGN}":
        assert expected in texts["Simulated against emulated"]
    assert f"{large_result.ranking['score'][0]:.3f}" in texts["Which emulator is best?"]

    figure = page.locator("figure", has_text="Simulated against emulated")
    root = ElementTree.parse(save_figure(page, figure, "svg")).getroot()
    pixels = imread(save_figure(page, figure, "png"))
    assert pixels.shape[:2] == (2 * int(root.get("height")), 2 * int(root.get("width")))
    color = [*bytes.fromhex(figure.locator(".swatch").nth(1).get_attribute("fill")[1:]), 255]
    assert ((pixels * 255).round() == color).all(axis=-1).sum() > 1000


def test_emulator_has_one_color_in_all_charts(page, large_result):
    show_report(page, large_result)
    page.get_by_label("Against").select_option(label=large_result.ranking["emulator"][1])
    entries = page.locator(".swatch").evaluate_all(
        "nodes => nodes.map(node => [node.nextSibling.textContent, node.getAttribute('fill')])"
    )
    entries = [(name[:4], color) for name, color in entries if re.match(r"ols\d", name)]
    assert len(entries) >= 7
    assert len(set(entries)) == len({color for _, color in entries}) == 2


def test_target_table_sorts_filters_and_opens_series(page, large_result):
    show_report(page, large_result)
    metrics = large_result.metrics.query("emulator == @large_result.ranking.emulator[0]")
    worst = metrics.sort_values("rsr", ascending=False).drop_duplicates(["sector", "region"])
    worst = worst.assign(name=worst["sector"] + ", " + worst["region"])
    table = page.locator("figure", has_text="Which targets are hardest?")
    links = table.locator("td button")
    assert links.all_inner_texts() == worst["name"].tolist()
    for is_ascending in True, False:
        table.get_by_role("button", name="Bias").click()
        expected = worst.sort_values("bias", ascending=is_ascending)["name"]
        assert links.all_inner_texts() == expected.tolist()

    table.get_by_label("Filter").fill("sea, so")
    links.click()
    figure = page.locator("figure", has_text="Simulated against emulated")
    assert figure.get_by_label("Region").input_value() == "south"
    assert f"RSR {worst.set_index('name')['rsr']['sea, south']:.3g}" in figure.inner_text()
