"""The choice of a device. No GPU is needed: test_cuda.py has what runs on one."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import oodbench as ob
from oodbench import devices
from oodbench.cache import Cache
from oodbench.folders import cache_folder
from oodbench.job import Job
from oodbench.progress import Progress
from oodbench.toolkit import products
from oodbench.toolkit.training import can_fuse
from support import cached, load_suite


@pytest.mark.parametrize(
    ("present", "chosen"), [("cpu", "cpu"), ("cpu mps", "mps"), ("cpu mps cuda", "cuda")]
)
def test_the_default_is_the_best_that_works(monkeypatch, present, chosen):
    monkeypatch.setattr(devices, "_fault", lambda device: "" if device in present else "absent")
    assert devices.find("auto") == chosen


def test_a_device_that_is_asked_for_and_absent_is_refused_before_training(small, cli):
    result = cli("run", small, "--device", "cuda:99")
    assert result.exit_code == 2
    assert "--device: cannot use 'cuda:99'" in result.stderr
    assert not cached("train")


def test_the_default_shares_its_work_with_the_device_by_name(small):
    ob.run(small, seeds=[0])
    ob.run(small, seeds=[0], device=devices.find("auto"))
    assert len(cached("train")) == 1


def test_on_mps_a_scorer_that_needs_float64_gets_the_cpu(small):
    job = Job(load_suite(small, add=["knn"]), Cache(cache_folder()), Progress(False))
    job.read_data()
    job.plan("mps")
    stages = {row: last.score for (row, _), last in job.plans[0].last.items()}
    assert (stages["msp"].device, stages["knn"].device) == ("cpu", "mps")
    assert stages["msp"].encode.train.device == "mps"


@pytest.mark.parametrize(("device", "fused"), [("cpu", True), ("meta", False)])
def test_an_optimiser_is_fused_only_where_torch_can(device, fused):
    network = torch.nn.Linear(2, 1, device=device)
    assert can_fuse(network) == fused
    network.weight.sum().backward()
    torch.optim.AdamW(network.parameters(), fused=can_fuse(network)).step()


class Float64(TorchDispatchMode):
    """Counts the computations that MPS would refuse. Conversions are made on the way out."""

    count = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        if operation.overloadpacket.__name__ not in ("_to_copy", "detach"):
            self.count += isinstance(result, torch.Tensor) and result.dtype == torch.float64
        return result


@pytest.mark.parametrize(("scorer", "uses_it"), [("knn", False), ("msp", True)])
def test_training_attacks_and_neighbour_search_need_no_float64(pictures, scorer, uses_it):
    shifts = [{"name": "pgd", "steps": 2, "epsilon": 64}, {"name": "deepfool", "steps": 2}, "noise"]
    with Float64() as seen:
        report = ob.run(pictures, scorers=[scorer], shifts=shifts, device="cpu")
    assert not report.failures
    assert bool(seen.count) == uses_it


@pytest.mark.parametrize("shape", [(5000, 96), (40, 130, 96)])
def test_a_product_by_convolution_is_torchs_linear(monkeypatch, shape):
    monkeypatch.setattr(products, "WIDE_VECTORS", True)
    torch.manual_seed(0)
    rows, weight, bias = (
        torch.randn(shape, requires_grad=True),
        torch.randn(64, 96),
        torch.randn(64),
    )
    found, expected = (f(rows, weight, bias) for f in (products.linear, torch.nn.functional.linear))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
    gradients = [torch.autograd.grad(each.square().mean(), rows) for each in (found, expected)]
    torch.testing.assert_close(*gradients)
