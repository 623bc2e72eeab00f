import shutil
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import oodbench as ob
from oodbench_datasets import nppad
from oodbench_datasets.nppad import Nppad
from support import PLANT_CHANNELS, cached, unit_table


def test_families_and_channels_by_name(plant_folder):
    units = Nppad().load()
    assert Counter(units.groups) == {
        "LOCA": 20,
        "SGTR": 20,
        "MSLB": 20,
        "FLB": 10,
        "RW": 10,
        "RI": 10,
    }
    assert list(units.channels) == sorted(PLANT_CHANNELS)
    header, first = (plant_folder / "SLBIC/0.csv").read_text().splitlines()[:2]
    cells = dict(zip(header.split(","), map(float, first.split(",")), strict=True))
    row = units.rows_of(units.ids.index("SLBIC/0"))[0]
    assert row.tolist() == pytest.approx([cells[name] for name in units.channels])
    assert "differ from the 1,217 published" in units.notes[0]


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "lower case": str.lower,
    "spaces": lambda text: text.replace(",", ", "),
    "columns reversed": lambda t: "\n".join(",".join(r.split(",")[::-1]) for r in t.splitlines()),
}


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_reads_the_same(plant_folder, form):
    clean, file = Nppad().load().digest, plant_folder / "FLB/1.csv"
    file.write_bytes(RESAVED[form](file.read_text()).encode())
    (plant_folder / "FLB/._1.csv").write_bytes(b"\x00\x05\x16\x07")  # left by macOS archives
    assert Nppad().load().digest == clean


HEADER = "TIME,P,TAVG,LVPZ,PWR,RM4\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "0,1,2,3,4,5\n10,1,,3,4,5\n", "line 3, column 'tavg': a value is missing"),
        (HEADER + "0,1,2,3,4,5\n10,1,2,oops,4,5\n", "line 3, column 'lvpz': 'oops' is not"),
        (HEADER + "0,1,2,3,4,true\n10,1,2,3,4,1\n", "column 'rm4': 'true' is not a number"),
        (HEADER + "0,1,2,3,4,5\n10,1,2", "line 3, column 4: the line has 3 cells"),
        (HEADER + "0,1,2,3,4,5\n30,1,2,3,4,5\n", "TIME goes from 0 to 30"),
        ("TIME,P,TAVG,LVPZ,PWR\n0,1,2,3,4\n", "lacks column RM4"),
        ("TIME,P,P\n0,1,2\n", "two columns are named 'p'"),
        ("T,P\n0,2\n", "header with TIME"),
        ("TIME,P,\n0,2,1\n", "column 3: has no name"),
        ("", "holds no header"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(plant_folder, text, message):
    (plant_folder / "FLB/0.csv").write_text(text)
    with pytest.raises(ob.InputError, match=rf"FLB.0\.csv.*{message}"):
        Nppad().load()


def test_every_method_end_to_end(plant):
    report = ob.run(plant)
    assert len(report.rows) == 6
    assert "Runs shorter than a window, left unscored: 1 (1 RI)." in report.notes
    assert any("alpha 0.01" in note and "needs 99 calibration" in note for note in report.notes)
    scope = report["scope"].metrics
    assert scope["accuracy"].mean == scope["auroc"].mean == scope["detection_rate@0.2/RI"].mean == 1
    assert scope["time_to_rejection_median@0.2"].mean == 50  # the first window's last row
    assert scope["detection_rate@0.01"].mean == 0
    assert scope["time_to_rejection_median@0.01"].mean is None


def test_a_runs_score_is_its_worst_window_and_the_alarm_comes_then(
    plant, plant_folder, scorer_file
):
    lines = [f"{10 * step},100,100,100,100,{107 if step == 8 else 100}" for step in range(20)]
    (plant_folder / "RW/0.csv").write_text(HEADER + "\n".join(lines))
    body = "needs = {'inputs'}\ndef score(self, batch): return batch.inputs[:, -1, 3]  # RM4"
    ob.run(plant, plugins=[scorer_file(body)], set={"scorers": ["mine"]})
    table = unit_table("mine")
    run = table["id"].index("RW/0")
    assert (table["score"][run], table["rejected_after@0.2"][run]) == (7, 80)


def test_data_is_parsed_once_and_edits_are_noticed(plant, plant_folder):
    def protocol(**settings):
        return ob.run(plant, only=["msp"], set=settings).to_json()["protocol"]

    first = protocol()
    assert protocol(**{"dataset.window": 4}) != first
    assert (len(cached("load")), len(cached("train"))) == (1, 2)
    file = plant_folder / "RW/0.csv"
    file.touch()
    assert protocol() == first
    assert len(cached("train")) == 2
    file.write_text(file.read_text().replace("145.0000", "146.0000"))
    assert protocol() != first


def git(*arguments):
    identity = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=0",
    ]
    return subprocess.check_output(
        ["git", "-C", "upstream", *identity, *arguments], text=True
    ).strip()


@pytest.fixture
def upstream(plant_files, write):
    """A local repository like the published one, which has moved on since the pinned commit."""
    shutil.copytree(plant_files, "upstream/Operation_csv_data")
    write("upstream/Access/big.mdb", "gigabytes")
    git("init", "-q")
    git("config", "uploadpack.allowFilter", "true")
    git("add", ".")
    git("commit", "-qm", "Publish")
    pinned = replace(
        nppad.PUBLISHED,
        repository=Path("upstream").absolute().as_uri(),
        commit=git("rev-parse", "HEAD"),
        tree=git("rev-parse", "HEAD:Operation_csv_data"),
    )
    write("upstream/Operation_csv_data/FLB/0.csv", "changed later")
    git("commit", "-qam", "Change")
    return pinned


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.*")}


def test_absent_data_is_fetched_at_the_pinned_commit(upstream, plant_files, monkeypatch, capfd):
    monkeypatch.setattr(nppad, "PUBLISHED", upstream)
    # If the fetch asked for the other folder's file, it would now fail.
    blob = git("rev-parse", "HEAD:Access/big.mdb")
    Path("upstream/.git/objects", blob[:2], blob[2:]).unlink()
    (folder,) = Nppad().sources()
    assert contents(folder) == contents(plant_files)
    assert "Receiving objects: 100%" in capfd.readouterr().err
    shutil.move("upstream", "gone")
    assert Nppad().sources() == [folder]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"tree": "0" * 40}, "checksum"), ({"repository": "file:///nowhere"}, "git fetch failed")],
)
def test_a_failed_fetch_says_what_to_download_and_where(upstream, change, cause, monkeypatch, cli):
    source = replace(upstream, **change)
    monkeypatch.setattr(nppad, "PUBLISHED", source)
    result = cli("run", "nppad")
    assert result.exit_code == 2
    for fact in (cause, source.repository, source.commit, str(Nppad().folder)):
        assert fact in result.stderr.splitlines()[-1]
    assert not [path for path in Nppad().folder.parent.iterdir() if path.is_dir()]
