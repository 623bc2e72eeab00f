"""Times whole commands and single calls. Unix only."""

import os
import subprocess
import sys
import time

BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024


def python(*arguments):
    """The seconds from a process's start to its exit, and its peak memory in GB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: python {' '.join(map(str, arguments))}")
    return time.perf_counter() - start, usage.ru_maxrss * BYTES_PER_UNIT / 1e9


def oodbench(*arguments):
    return python("-m", "oodbench", *arguments)


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result
