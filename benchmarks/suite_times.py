"""Time whole `oodbench run` commands: cold, repeated, and with one more scorer. Unix only.

python benchmarks/suite_times.py [SUITE]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tabulate import tabulate

PLUGIN = """
import oodbench as ob

class Margin(ob.Scorer):
    name = "margin"
    needs = {"logits"}

    def score(self, batch):
        top = batch.logits.topk(2).values
        return top[:, 1] - top[:, 0]

@ob.hookimpl
def oodbench_scorers():
    return [Margin]
"""
BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


def measure(*arguments):
    """Seconds on the clock, and peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "oodbench", *arguments], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the run failed")
    return time.perf_counter() - start, usage.ru_maxrss * BYTES_PER_UNIT / 1e9


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["OODBENCH_CACHE"] = f"{folder}/cache"
        plugin = Path(folder, "margin.py")
        plugin.write_text(PLUGIN)
        run = ["run", *(sys.argv[1:] or ["nppad"]), "--out", f"{folder}/out"]
        figures = {
            "Cold": measure(*run),
            "Repeat": measure(*run),
            "With a new logit scorer": measure(*run, "--plugin", plugin, "--add", "margin"),
        }
    rows = [[name, s, 100 * s / figures["Cold"][0], gb] for name, (s, gb) in figures.items()]
    print(tabulate(rows, ["Run", "Seconds", "% of cold", "Peak GB"], "github", floatfmt=".2f"))
