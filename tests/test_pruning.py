import json
import os
import time
from pathlib import Path

import pytest

import oodbench as ob
from oodbench.cache import Cache
from oodbench.folders import cache_folder
from oodbench.pruning import DAY, KINDS
from oodbench.stage import Stage
from support import cached, metrics_of

KEY = "0123456789abcdef" * 2


def files(folder=Path("cache")):
    return {file for file in folder.rglob("*") if file.is_file() and file.suffix != ".lock"}


def age(days):
    for folder in Path("cache").glob("*/*"):
        os.utime(folder, (time.time() - days * DAY,) * 2)


def test_it_knows_every_kind_of_stage():
    def kinds(cls):
        return {kind for each in cls.__subclasses__() for kind in {each.kind, *kinds(each)}}

    assert kinds(Stage) | {"section", "code"} == KINDS.keys()


def test_sizes_are_those_on_disk(small, cli):
    assert json.loads(cli("cache", "--json").stdout)["bytes"] == 0
    assert "Deleted 0 entries" in cli("cache", "prune").stdout
    assert not cache_folder().exists()
    ob.run(small)
    shown = json.loads(cli("cache", "--json").stdout)
    assert shown["bytes"] == sum(file.stat().st_size for file in files())
    assert shown["kinds"]["score"]["entries"] == 4
    assert "trained encoders" in cli("cache").stdout


def test_by_default_it_keeps_all_that_a_recent_run_stood_on(small, cli):
    ob.run(small, seeds=[0, 1])
    age(31)
    ob.run(small, seeds=[0])  # fully cached, so it opens no encoder
    before = files()
    assert "Would delete 8 entries" in cli("cache", "prune", "--dry-run").stdout
    assert files() == before
    cli("cache", "prune")
    assert [len(cached(kind)) for kind in ("load", "train", "encode", "score")] == [1, 1, 1, 2]


def test_the_least_recently_needed_go_until_the_rest_fit(small, cli):
    ob.run(small, seeds=[0])
    age(2)
    old = cached("train")
    ob.run(small, seeds=[1])
    size = json.loads(cli("cache", "--json").stdout)["bytes"]
    cli("cache", "prune", "--max-size", f"{size - 1}B", "--kind", "train")
    assert len(cached("train")) == 1
    assert cached("train") != old


def test_it_deletes_only_what_it_wrote(small, cli, write):
    expected = metrics_of(ob.run(small))
    entry, other = sorted(Path("cache/train").glob("*/"))
    record = json.loads((entry / "record.json").read_text())
    record["sizes"] |= {"../../notes.txt": 4, str(Path("elsewhere/a").absolute()): 4, "link/a": 4}
    (entry / "record.json").write_text(json.dumps(record))
    names = ["notes.txt", "train/notes.txt", "train/best/weights.pt", f"other/{KEY}/record.json"]
    names += [f"train/{KEY}/mine.txt", f"train/{other.name}/mine.txt"]
    theirs = {write(f"cache/{name}", "mine") for name in names}
    write("elsewhere/a", "mine")
    write(f"elsewhere/{KEY}/record.json", '{"facts": {}, "sizes": {}}')
    outside = files(Path("elsewhere")) | files(Path("leaderboard"))
    for link in (entry / "link", Path("cache/part"), Path("cache/score", KEY)):
        link.symlink_to(Path("elsewhere").absolute())
    write(f"cache/encode/{KEY}.draft/test.npy", "left by a killed run")
    write(f"cache/encode/{KEY}.lock", "")

    assert cli("cache", "prune", "--all").exit_code == 0
    assert files() == theirs
    assert all(file.exists() for file in outside)
    assert metrics_of(ob.run(small)) == expected


def test_nothing_is_deleted_under_a_run(small, cli):
    ob.run(small, seeds=[0])
    before = files()
    with Cache(cache_folder()).in_use():
        result = cli("cache", "prune", "--all")
    assert (result.exit_code, files()) == (2, before)
    assert "a run is using" in result.stderr


@pytest.mark.parametrize(
    "options",
    ["--max-size 10", "--max-size 1,5GB", "--max-size -1GB", "--max-size lots", "--kind trian"],
)
def test_a_doubtful_option_deletes_nothing(cli, write, options):
    file = write(f"cache/train/{KEY}/record.json", '{"facts": {}, "sizes": {}}')
    assert cli("cache", "prune", *options.split()).exit_code == 2
    assert file.exists()
