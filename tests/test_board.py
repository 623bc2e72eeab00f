"""The leaderboard's statistics on real runs, its checks, its exports and its page."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy.integrate import trapezoid

import oodbench as ob
from oodbench import unit_tables
from oodbench.board.sections import section_of
from oodbench.evaluation import count_units
from oodbench.metrics import compute_metrics
from oodbench.results import read_all, store

OUT = Path("leaderboard")
NAMES = ["<script>window.ran=1</script>", "a|b_c%", "=1+1", "_$x$"]
TABLES = ["summary", "ranking", "over-seeds", "overview"]
SUITE = {
    "name": "board",
    "dataset": {"name": "nppad", "window": 6},
    "encoder": {"name": "supcon-tcn", "steps": 60, "width": 16, "dim": 8},
    "scorers": [
        "knn",
        "sign",
        *(
            {"name": s, "as": n}
            for s, n in zip(["msp", "gen", "energy", "energy"], NAMES, strict=True)
        ),
    ],
    "calibrator": {"name": "conformal", "alpha": [0.1, 0.3]},
    "seeds": [0, 1, 2],
    "quoted": {"source": "a paper", "rows": {"theirs": {"auroc": 0.5}}},
}
INVERTED = """
import oodbench as ob
class Sign(ob.Scorer):
    name = "sign"
    def fit(self, train): self.bank = train.features
    def score(self, batch): return (batch.features @ self.bank.T).amax(1)
@ob.hookimpl
def oodbench_scorers(): return [Sign]
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory, plant_files):
    folder = tmp_path_factory.mktemp("board")
    shutil.copytree(plant_files, folder / "nppad" / "Operation_csv_data")
    (folder / "sign.py").write_text(INVERTED)
    (folder / "board.yaml").write_text(json.dumps(SUITE))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OODBENCH_DATA", str(folder))
        patch.setenv("OODBENCH_CACHE", str(folder / "cache"))
        for more in ({}, {"name": "other", "seeds": [0]}):
            ob.run(folder / "board.yaml", plugins=folder / "sign.py", out=folder / "out", set=more)
    return folder / "out"


@pytest.fixture
def board(made):
    """The results alone: there is no data and no cache here."""
    return shutil.copytree(made, OUT)


def test_pages_are_rebuilt_from_results_alone_and_without_torch(board):
    pages = {name: (OUT / name).read_bytes() for name in ("README.md", "index.html")}
    for name in pages:
        (OUT / name).unlink()
    command = [sys.executable, "-X", "importtime", "-m", "oodbench", "leaderboard"]
    assert (
        " torch\n" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr
    )
    assert {name: (OUT / name).read_bytes() for name in pages} == pages
    assert b"Quoted from a paper, and not measured here" in pages["README.md"]


def test_copies_count_once_in_an_interval():
    random = np.random.default_rng(0)
    y = np.arange(300) // 100
    x = np.eye(3)[y] + random.normal(size=(300, 3))

    def width(copies):
        repeats = np.where(y == 2, copies, 1)
        np.savez("data.npz", x=x.repeat(repeats, axis=0), y=y.repeat(repeats))
        dataset = {"name": "arrays", "path": "data.npz", "known": [0, 1]}
        (row,) = ob.run(dataset=dataset, encoder="linear-probe", scorers="mahalanobis").rows
        return np.ptp(row.intervals["detection_rate@0.05"])

    assert width(20) == pytest.approx(width(1), rel=0.15)


def test_the_area_under_a_drawn_curve_is_the_auroc_even_with_ties(small, scorer_file):
    plugin = scorer_file(
        "step: float\ndef score(self, b): return (-b.logits.amax(1) / self.step).ceil()"
    )
    report = ob.run(small, plugins=plugin, add={"name": "mine", "grid": {"step": [0.3, 1e6]}})
    for row, curve in zip(
        report.rows, section_of(report)["page"]["figures"][0]["series"], strict=True
    ):
        assert trapezoid(curve["y"], curve["x"]) == pytest.approx(
            row.metrics["auroc"].mean, abs=0.01
        )


def test_some_rows_and_columns_of_a_table_keep_their_labels_and_alpha(small, cli):
    ob.run(small, only="msp")
    ob.run(small, only="energy", set={"calibrator.alpha": 0.2})
    cli("extract", "small", "ranking", "t.md", "--only", "energy", "--columns", "Detected at 0.05")
    assert Path("t.md").read_text().splitlines()[2:] == [
        r"| energy (calibrator.alpha=\[0.2\]) | n/a |"
    ]


def test_compare(board, cli):
    found = json.loads(cli("compare", "board", "sign", "knn", "--json").stdout)
    aurocs = {
        m: np.mean(
            [r.metrics["auroc"] for r in read_all(OUT)[0] if (r.suite, r.method) == ("board", m)]
        )
        for m in ("sign", "knn")
    }
    auroc = found["metrics"]["auroc"]
    assert auroc["difference"] == pytest.approx(aurocs["sign"] - aurocs["knn"])
    assert auroc["interval"][0] <= auroc["difference"] <= auroc["interval"][1] < 0
    assert {
        auroc["winner"],
        found["metrics"]["fpr95"]["winner"],
        found["groups"]["RW"]["winner"],
    } == {"knn"}
    assert found["tiers"][0] > found["tiers"][1] == 1
    assert np.ptp(found["units"][0]["above_known"]) > 0.9
    assert "cannot be told apart" in cli("compare", "board", "=1+1", "_$x$").stdout
    assert "did you mean 'knn'" in cli("compare", "board", "kn", "sign").stderr


def edit(change):
    def apply(file):
        result = json.loads(file.read_text())
        change(result)
        file.write_text(json.dumps(result))

    return apply


def drop_units(file):
    """As a cheat would: with new digests, and figures that match."""
    (result,) = [r for r in read_all(OUT)[0] if r.file(OUT) == file]
    table = {name: column[:-3] for name, column in unit_tables.read(result, OUT).items()}
    levels = {float(alpha): each.levels for alpha, each in result.thresholds.items()}
    changes = unit_tables.write(table, [], Path()) | count_units(table)
    changes["units"] = result.units | changes["units"]
    store(
        OUT,
        [(result.model_copy(update=changes | {"metrics": compute_metrics(table, levels)}), Path())],
    )


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (edit(lambda r: r["metrics"].update(auroc=0.999)), "auroc is stored as 0.999"),
        (
            edit(
                lambda r: r["thresholds"]["0.3"].update(
                    value=r["thresholds"]["0.3"]["value"] + 1e-3
                )
            ),
            "threshold",
        ),
        (edit(lambda r: r["units"].update(test=99)), "but its table holds"),
        (edit(lambda r: r["protocol"].update(split="other")), "its protocol"),
        (
            lambda file: next(file.parent.glob("seed-1.*.parquet")).write_bytes(b"PAR1"),
            "have changed",
        ),
        (drop_units, "its units differ"),
        (edit(lambda r: r["metrics"].pop("aupr_in")), "aupr_in is missing"),
        (edit(lambda r: r["metrics"].update(auroc=float("nan"))), "damaged"),
        (edit(lambda r: r.update(thresholds={})), "damaged"),
        (edit(lambda r: r["units"].update(train=5)), "its units differ"),
        (
            lambda file: file.write_text(
                file.with_stem("seed-0").read_text().replace('"seed": 0', '"seed": 1')
            ),
            "another seed",
        ),
    ],
)
def test_verify_refuses_and_names_the_file(board, cli, tamper, message):
    (file,) = OUT.glob("results/board-*/knn-*/seed-1.json")
    tamper(file)
    result = cli("leaderboard", "--verify")
    assert result.exit_code == 1
    assert all(line.startswith(f"error: {file}: ") for line in result.stderr.splitlines())
    assert message in result.stderr


def test_verify_passes_true_results_and_notices_a_stale_page(board, cli):
    assert cli("leaderboard", "--verify").stdout == "24 results, 0 faults.\n"
    shutil.rmtree(next(OUT.glob("results/other-*/sign-*")))
    assert "index.html: is not current" in cli("leaderboard", "--verify").stderr


def test_a_damaged_table_of_units_hides_nothing_else(board, cli):
    next(OUT.glob("results/board-*/knn-*/seed-1.*.parquet")).unlink()
    assert cli("leaderboard").exit_code == 1
    assert "| knn | 1 | 2 |" in (OUT / "README.md").read_text(encoding="utf-8")


def test_a_result_that_no_run_would_write_hides_nothing_else(board, cli):
    (file,) = OUT.glob("results/board-*/knn-*/seed-1.json")
    edit(lambda r: r["thresholds"]["0.1"].update(by_class=[0.1, 0.2]))(file)
    assert f"{file}: damaged" in cli("leaderboard").stderr
    assert "| knn | 1 | 2 |" in (OUT / "README.md").read_text(encoding="utf-8")
    assert cli("compare", "board", "knn", "sign").exit_code == 0


def test_tables_for_a_paper_keep_names_as_text(board, cli):
    for ending in ("tex", "csv", "md"):
        assert cli("extract", "board", "ranking", f"t.{ending}").exit_code == 0
    latex, rows = (
        Path("t.tex").read_text(),
        list(csv.DictReader(Path("t.csv").read_text().splitlines())),
    )
    assert r"\textbf{knn}" in latex
    assert "\nsign & " in latex
    assert all(text in latex for text in (r"a\textbar{}b\_c\%", r"\textless{}script", r"\_\$x\$"))
    assert {row["Method"] for row in rows} == {"knn", "sign", *NAMES, "'=1+1"} - {"=1+1"}
    assert all(float(r["AUROC low"]) <= float(r["AUROC"]) <= float(r["AUROC high"]) for r in rows)
    assert r"a\|b\_c%" in Path("t.md").read_text()


def test_everything_that_is_listed_can_be_extracted(board, cli):
    for line in cli("extract", "board").stdout.splitlines():
        if not line.startswith(" "):
            ending = line.split()[-2 if "svg" in line else 0]
        else:
            assert cli("extract", "board", line.strip(), line.strip() + ending).exit_code == 0, line
    assert {"roc", "reliability", "times", "cost", "map", "families", "scores", "traces"} == {
        f.stem for f in Path().glob("*.svg")
    }
    assert "<script" not in Path("roc.svg").read_text().replace("<!-- <script", "")
    assert cli("extract", "board", "roc", "roc.pdf", "--only", "knn,_$x$").exit_code == 0
    assert Path("roc.pdf").read_bytes().startswith(b"%PDF")
    assert all(cli("extract", "board", name, f"{name}.csv").exit_code == 0 for name in TABLES)
    for name in TABLES:
        frame = pd.read_csv(f"{name}.csv")
        assert set(frame.select_dtypes(exclude="number")) <= {"Method", "Promise"}, name
    assert {"Rank best", "95% interval low"} <= set(pd.read_csv("summary.csv"))
    units = pd.read_parquet("units.parquet")
    assert (set(units.method), set(units.seed)) == ({"knn", "sign", *NAMES}, {0, 1, 2})
    assert "can be written as .pdf" in cli("extract", "board", "roc", "roc.csv").stderr


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is absent")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, made):
    """It may raise no error, and ask for nothing but itself."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or faults.append(request),
    )
    page.goto(f"{(made / 'index.html').as_uri()}#board")
    yield page
    assert (faults, page.evaluate("window.ran")) == ([], None)
    page.close()


def methods_on(page):
    return page.locator("tr.row th button").all_text_contents()


def test_the_page_sorts_searches_and_changes_metric(page):
    assert (sorted(methods_on(page)), methods_on(page)[-1]) == (
        sorted(["knn", "sign", *NAMES]),
        "sign",
    )
    page.get_by_role("button", name="AUROC").click()
    assert methods_on(page)[0] == "sign"
    page.get_by_label("Metric").select_option("false_alarm_rate@")
    page.get_by_label("Search").fill("KNN")
    at_first = page.locator("tr.row b").all_text_contents()
    page.get_by_role("combobox", name="Alpha").select_option("0.3")
    assert methods_on(page) == ["knn"]
    assert page.locator("tr.row b").all_text_contents() > at_first
    assert page.locator(".figures figure").count() == 6
    assert "NaN" not in page.locator("main").inner_html()
    page.get_by_role("link", name="Overview").click()
    page.get_by_role("rowheader", name="a|b_c%").wait_for()


def test_a_mean_over_some_seeds_says_so_and_follows_the_whole_ones(browser, board, cli):
    metric = "time_to_rejection_median@0.1"
    for file in OUT.glob("results/board-*/*/seed-*.json"):
        seconds = 50 if "knn-" not in file.parent.name else 1 if file.stem == "seed-0" else None
        edit(lambda r, seconds=seconds: r["metrics"].update({metric: seconds}))(file)
    cli("leaderboard")
    assert "| knn | 1 (1 of 3 seeds) |" in (OUT / "README.md").read_text(encoding="utf-8")
    with browser.new_page() as page:
        page.goto(f"{(OUT / 'index.html').absolute().as_uri()}#board")
        page.get_by_label("Metric").select_option("time_to_rejection_median@")
        assert methods_on(page)[-1] == "knn"
        assert "1 of 3 seeds" in page.locator("tr.row").last.inner_text()


def test_a_scorers_picture_loads_from_disk(browser, small, scorer_file):
    Image.new("RGB", (7, 3)).save("seen.png")
    body = "def fit(self, train): train.attach('seen', open('seen.png', 'rb').read())\n"
    ob.run(
        small, plugins=scorer_file(body + "def score(self, b): return b.logits[:, 0]"), add="mine"
    )
    with browser.new_page() as page:
        page.goto((OUT / "index.html").absolute().as_uri())
        assert page.get_by_alt_text("seen (mine)").evaluate("image => image.naturalWidth") == 7


def test_a_row_opens_by_keyboard_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.get_by_role("button", name="knn").focus()
    page.keyboard.press("Enter")
    details = page.locator("td.more")
    assert (
        "oodbench run board.yaml --plugin sign.py --only knn --seeds 0,1,2" in details.inner_text()
    )
    assert all(
        text in details.inner_text() for text in ("k=5", "Sun et al.", "threshold at alpha 0.1")
    )
    assert all(text in details.inner_text() for text in ("scorer=", f"numpy={np.__version__}"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
