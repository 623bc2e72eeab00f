"""A download that breaks leaves nothing behind that a later run would take for the data."""

import gzip
import hashlib
import struct
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from torchvision import datasets
from torchvision.datasets import utils

import oodbench as ob
from oodbench_datasets.image_sets import Mnist

IMAGES = np.random.default_rng(0).integers(256, size=(20, 28, 28), dtype=np.uint8)
CONTENTS = {
    "images-idx3": struct.pack(">4I", 2051, *IMAGES.shape) + IMAGES.tobytes(),
    "labels-idx1": struct.pack(">2I", 2049, 20) + bytes([0, 1] * 10),
}
FILES = {
    f"{part}-{name}-ubyte.gz": gzip.compress(content)
    for part in ("train", "t10k")
    for name, content in CONTENTS.items()
}
LAST = "t10k-images-idx3-ubyte.gz"


@pytest.fixture
def mirror(monkeypatch):
    """A server on loopback, whose `fault` changes one of its files."""
    state = SimpleNamespace(fault=lambda content: content, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", len(FILES[self.path[1:]]))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            state.requests += 1
            content = FILES[self.path[1:]]
            self.wfile.write(state.fault(content) if self.path[1:] == LAST else content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        sums = [(name, hashlib.md5(content).hexdigest()) for name, content in FILES.items()]
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(datasets.MNIST, "resources", sums)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


def fetched():
    Mnist().sources()
    return Mnist(size=28).load().rows[:, 0]


@pytest.mark.parametrize(
    "fault",
    [lambda content: content[:5000], lambda content: content[:-9] + b"corrupted"],
    ids=["cut off", "corrupt"],
)
def test_a_bad_transfer_is_refused_and_the_next_try_works(mirror, fault):
    whole, mirror.fault = mirror.fault, fault
    with pytest.raises(ob.InputError, match=r"MNIST.raw, or fetch it"):
        fetched()
    assert not [path for path in ob.data_folder().iterdir() if path.is_dir()]
    mirror.fault = whole
    assert (fetched() == IMAGES).all()
    mirror.requests = 0
    assert (fetched() == IMAGES).all()
    assert not mirror.requests


@pytest.mark.parametrize("tidied", [True, False], ids=["Ctrl-C", "killed"])
def test_an_unpacking_that_is_cut_short_is_not_taken_for_the_data(mirror, monkeypatch, tidied):
    extract = utils.extract_archive

    def cut_short(archive, *arguments):
        extract(archive, *arguments)
        if archive.endswith("t10k-labels-idx1-ubyte.gz"):
            Path(archive).with_suffix("").write_bytes(CONTENTS["labels-idx1"][:15])
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(utils, "extract_archive", cut_short)
        if not tidied:
            patch.setattr("shutil.rmtree", lambda *_, **__: None)
        with pytest.raises(KeyboardInterrupt):
            fetched()
    assert (fetched() == IMAGES).all()
