"""Runs a command many times, and disturbs it at seeded random moments. See test_faults.py.

A moment is the nth time that the run changes a file, which no machine's speed can move. Each run
is a fork, so the libraries are imported only once. It prints what each run did, as JSON.

python disturbing.py FAULT SEED ARGUMENT...
"""

import errno
import json
import os
import random
import resource
import signal
import sys
from importlib import import_module
from pathlib import Path

from oodbench import illustrations
from oodbench.cli import main

HEAVY = ["torch._dynamo", "sklearn.manifold", "sklearn.datasets", "scipy.stats", "pyarrow.parquet"]
CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir")
MOST_RUNS = 200


def disturb(fault, moment):
    count, here = 0, str(Path.cwd())

    def hook(event, arguments):
        nonlocal count
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not (writes or event in CHANGES) or not str(arguments[0]).startswith((here, "out")):
            return
        if str(arguments[0]).endswith(".lock") or (event == "os.mkdir" and fault != "kill"):
            return
        count += 1
        if fault == "full" and writes and count >= moment:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if fault != "full" and count == moment:
            signal.raise_signal(signal.SIGKILL if fault == "kill" else signal.SIGINT)

    sys.addaudithook(hook)


def run(arguments, prepare):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(writer, 2)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        prepare()
        try:
            main(arguments)
        except SystemExit as end:
            os._exit(end.code)
    os.close(writer)
    with os.fdopen(reader) as stream:
        said = stream.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    whole = (file for file in Path("cache").glob("*/*/record.json") if not file.parent.suffix)
    finished = {str(file): file.stat().st_mtime_ns for file in whole}
    stored = sorted(map(str, Path("out").glob("results/*/*/seed-*.json")))
    return {"status": status, "said": said, "finished": finished, "stored": stored}


def runs(fault, seed, *arguments):
    draw = random.Random(int(seed))
    for turn in range(MOST_RUNS):
        if fault == "limit":  # a real short write, in the middle of a file
            size = int(300 * 2.5**turn)
            yield run(arguments, lambda s=size: resource.setrlimit(resource.RLIMIT_FSIZE, (s, s)))
        else:  # later and later, since each run must first get back to where the last one was
            moment = draw.randint(1, 12 + 2 * turn)
            yield run(arguments, lambda m=moment: disturb(fault, m))


if __name__ == "__main__":
    illustrations.MAPPED_UNITS = 12
    for name in [*HEAVY, "oodbench.runner", "oodbench.terminal"]:
        import_module(name)
    sys.dont_write_bytecode, history = True, []
    for outcome in runs(*sys.argv[1:]):
        history.append(outcome)
        if outcome["status"] in (0, 1):
            break
    print(json.dumps(history))
