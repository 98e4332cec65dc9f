import re
import shutil

import numpy as np
import pandas as pd
import pytest

import biosym

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is absent")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=[*OFFLINE.split(), "--disable-sync"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a result's report. It must fetch nothing, log nothing and fit the window."""
    page, events = browser.new_page(viewport={"width": 1100, "height": 800}, offline=True), []
    for kind in ("request", "console", "pageerror"):
        page.on(kind, lambda event: events.append(getattr(event, "url", str(event))))

    def open_report(result):
        result.report(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 1100
        return page

    yield open_report
    assert set(events) == {(tmp_path / "report.html").as_uri()}
    page.close()


@pytest.fixture(scope="module")
def plate(made):
    t = np.linspace(0, 24, 25)
    wells = {f"{row}{column}": column > 1 for row in "BC" for column in range(1, 9)}
    tables = [
        pd.DataFrame(
            {
                "well": well,
                "time (h)": t,
                "value": 0.1 + grows / (1 + np.exp(4 - t / 2)) + made.noise(25, 0.01, seed),
            }
        )
        for seed, (well, grows) in enumerate(wells.items())
    ]
    return pd.concat(tables)


def test_a_click_on_the_front_shows_that_model(made, opened):
    front = made.front()
    page = opened(front)
    assert str(front.verdict) in page.inner_text("header") and page.inner_text("h1") == "Michaelis-Menten"
    assert "27.6 to 31.2" in page.inner_text(".view:visible") and "your formula" in page.inner_text(".front")
    methods = page.inner_text(".methods")
    assert all(each in methods for each in (f"biosym {biosym.__version__}", "seed 0", "effort 0.2"))
    seen = set()
    for point in page.locator("circle.pick").all():
        point.press("Enter")
        seen.add(page.inner_text(".view:visible code"))
    assert seen >= {repr(model) for model in front}
    min(page.locator("circle.pick").all(), key=lambda point: point.bounding_box()["x"]).click()
    assert page.inner_text(".view:visible code") == repr(front[0])
    page.click(".view:visible button")
    assert page.inner_text(".view:visible code") == repr(front.best)


def test_parameters_have_units(made, opened):
    rows = opened(made.dose_response()).locator(".view tr").all_inner_texts()
    assert [row.split()[-1] for row in rows if "halfway" in row] == ["nM"]


def test_a_system_has_equations_and_plots(made, opened):
    page = opened(made.predation())
    assert page.locator(".equations .line").count() == page.locator("svg.plot").count() == 2
    assert repr(made.predation()["hare"]) in page.inner_text(".view")


def test_a_batch_is_laid_out_as_its_plate(plate, opened):
    batch = biosym.discover_each(plate, x="time (h)", law="logistic", workers=1)
    page = opened(batch)
    b2, b3, c2 = (page.locator(f".well[title^='{well}:']") for well in ("B2", "B3", "C2"))
    assert (
        b2.bounding_box()["y"] == b3.bounding_box()["y"] and b2.bounding_box()["x"] == c2.bounding_box()["x"]
    )
    assert page.locator(".well").count() == 48 and page.locator(".well.plain").count() == 2
    c2.click()
    assert page.inner_text(".view:visible h2") == "C2" and "1/h" in page.inner_text(".view:visible")


def test_users_text_stays_text(made, plate, opened):
    text = made.HOSTILE
    table = made.grouped_table((text, "b", "c"), (f"S {text}", f"v {text}", f"g {text}"))
    results = [
        biosym.discover(table, f"v {text}", x=f"S {text}", group=f"g {text}", **made.QUICK),
        biosym.discover_each(
            plate.assign(well=plate["well"] + text), x="time (h)", law="logistic", workers=1
        ),
    ]
    for result in results:
        page = opened(result)
        assert text[:-6] in page.inner_text("main") and "\x1b" not in page.content()
        assert page.evaluate("[window.hit, document.images.length, document.scripts.length]") == [None, 0, 1]
    assert "<img" not in results[0]._repr_html_()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 2, 3], [2, 4.1, 5.9]),
        ([1] * 6, [1, 2, 3, 2, 1, 2]),
        (range(9), [5] * 9),
        (range(9), range(0, 18, 2)),
        (np.geomspace(1e-12, 1e-6, 9), np.geomspace(1e9, 1e18, 9)),
    ],
)
def test_odd_data_give_a_sound_page(tmp_path, x, y):
    front = biosym.discover(list(x), list(y), effort=0.05, workers=1)
    front.save(tmp_path / "saved.json", data=False)
    for result in (front, biosym.load(tmp_path / "saved.json")):
        result.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "<svg" in page and not re.search(r"\b(nan|inf)\b", page)


def test_a_page_stays_small_on_many_rows(made, tmp_path):
    x = np.linspace(0.1, 9, 20_000)
    biosym.discover(x, x / (2 + x) + made.noise(len(x), 0.02), **made.QUICK).report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 1e6


def test_notebooks_get_typeset_formulas(made):
    for result in (made.front(), made.front().best, made.grouped(), made.predation()):
        assert "<mfrac>" in result._repr_html_() and "<script" not in result._repr_html_()
    assert made.front().best._repr_latex_() == r"$\displaystyle v = \frac{98.89\,S}{29.38 + S}$"


def test_a_derived_quantity_that_varies_between_groups_is_called_typical(made):
    model = biosym.fit("michaelis_menten", made.grouped_table(), "v", x="S", group="enzyme", shared="Vmax")
    typical = model._repr_html_().partition("Typical over enzyme")[2]
    names = re.findall(r'<td data-csv="\[&#34;(\w+)', typical)
    assert names == ["Km", "EC50", "efficiency"]
