"""Time whole commands on a suite, from an empty cache on, and the same run from Python.

python benchmarks/suite_times.py [SUITE]
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import oodbench, python, timed
from tabulate import tabulate

import oodbench as ob

COMMITTED = Path(__file__).parents[1] / "leaderboard"


def commands(suite):
    run, plugin = ["run", suite], ["--plugin", "margin.py", "--add", "margin"]
    yield "`--help`", oodbench("--help")
    yield "`run`, cold", oodbench(*run)
    yield "`run`, repeated", oodbench(*run)
    yield "`ob.run`, repeated", python("-c", f"import oodbench; oodbench.run({suite!r})")
    ob.run(suite, progress=False)
    yield "The same, in a live process", (timed(lambda: ob.run(suite, progress=False))[0], None)
    yield "`new scorer`", oodbench("new", "scorer", "margin")
    yield "`check`", oodbench("check", "margin.py")
    yield "`run`, with that scorer", oodbench(*run, *plugin)
    yield "`compare`", oodbench("compare", suite, "margin", "msp")
    yield "`data audit`", oodbench("data", "audit", suite)
    yield "`plugins`", oodbench("plugins")
    yield "`cache`", oodbench("cache")
    shutil.copytree(COMMITTED, "committed")
    yield "`leaderboard` on the committed results, cold", oodbench("leaderboard", "committed")
    yield "The same, repeated", oodbench("leaderboard", "committed")
    yield "The same, with `--verify`", oodbench("leaderboard", "committed", "--verify")


if __name__ == "__main__":
    (suite,) = sys.argv[1:] or ["nppad"]
    suite = str(Path(suite).resolve()) if Path(suite).is_file() else suite
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["OODBENCH_CACHE"] = f"{folder}/cache"
        rows = [[name, *figures] for name, figures in commands(suite)]
    print(tabulate(rows, ["Command", "Seconds", "Peak GB"], "github", floatfmt=".2f"))
