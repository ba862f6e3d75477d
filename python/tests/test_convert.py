import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

import shapejit.torch as sj
from machine import DEVICE


class Shifted(nn.MaxPool2d):
    def forward(self, x):
        return super().forward(x) + 1


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        shared = nn.MaxPool2d(3, 2, 1)
        self.layers = nn.Sequential(nn.Conv2d(2, 4, 1), shared, Shifted(1), shared)

    def forward(self, x):
        return functional.avg_pool2d(self.layers(x), kernel_size=3, stride=1, padding=1)


def shapejit_steps(y):
    node, count = y.grad_fn, 0
    while node is not None:
        count += "shapejit" in node.name()
        node = node.next_functions[0][0]
    return count


def test_only_exact_classes_change(kernels):
    original, x = Block().to(DEVICE), torch.randn(1, 2, 8, 8, device=DEVICE)
    model, hooked = copy.deepcopy(original), []
    model.layers[1].register_forward_hook(lambda *_: hooked.append(True))
    assert sj.convert(sj.convert(model)) is model
    assert_close(model(x), original(x))
    assert len(hooked) == 2
    assert shapejit_steps(model(x)) == 2
    assert model.state_dict().keys() == original.state_dict().keys()


def test_a_traced_model_has_its_functions_moved(kernels):
    original, x = Block().to(DEVICE), torch.randn(1, 2, 8, 8, device=DEVICE)
    model = sj.convert(torch.fx.symbolic_trace(copy.deepcopy(original)))
    assert_close(model(x), original(x))
    assert shapejit_steps(model(x)) == 4  # Tracing has opened the subclass too.


@pytest.mark.parametrize(
    "module",
    [
        *[getattr(nn, f"MaxPool{n}d")(3, 2, 1, 2, True, True) for n in (1, 2, 3)],
        nn.AvgPool1d(3, 2, 1, True, False),
        *[getattr(nn, f"AvgPool{n}d")(3, 2, 1, True, False, 5) for n in (2, 3)],
        *[getattr(nn, f"LPPool{n}d")(4, 3, 2, True) for n in (1, 2, 3)],
        *[getattr(nn, f"AdaptiveMaxPool{n}d")(3, True) for n in (1, 2, 3)],
        *[getattr(nn, f"AdaptiveAvgPool{n}d")(3) for n in (1, 2, 3)],
        nn.EmbeddingBag(5, 3, mode="max", padding_idx=0),
    ],
    ids=lambda module: type(module).__name__,
)
def test_each_module_passes_on_its_options(module):
    name = type(module).__name__
    x = torch.randn(2, *[8] * int(name[-2])) if name.endswith("d") else torch.tensor([[0, 1]])
    converted = pickle.loads(pickle.dumps(sj.convert(copy.deepcopy(module))))
    assert type(converted) is getattr(sj.modules, name)
    assert_close(converted(x), module(x))


def test_ranks_compile_each_kernel_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEJIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("SHAPEJIT_HOST_COMPILE_MS", "300")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--local-addr", "127.0.0.1"]
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    rank = Path(__file__).with_name("rank.py")
    subprocess.run([*torchrun, *loopback, "--nproc-per-node", "2", rank, tmp_path], check=True)
    counters = [json.loads((tmp_path / f"{number}.json").read_text()) for number in (0, 1)]
    assert counters[0]["loads"] == counters[1]["loads"] > 0
    assert counters[0]["compiles"] + counters[1]["compiles"] == counters[0]["loads"]
