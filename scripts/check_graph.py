#!/usr/bin/env python3
"""Checks `shapejit run` against PyTorch by aggregating random features over a real graph.

The graph is a square CSR in two .npy files. It needs a GPU, NumPy and PyTorch.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

PROBLEMS: list[dict[str, Any]] = [
    {"reduce": "mean", "width": 500, "dtype": "float32"},
    {"reduce": "sum", "width": 64, "dtype": "float16", "weighted": True},
    {"reduce": "max", "width": 256, "dtype": "float32"},
]


def make_inputs(graph: Arrays, problem: dict[str, Any]) -> Arrays:
    """Positive values, so that a sum's error is relative to the sum."""
    random = np.random.default_rng(0)
    shape = (len(graph["offsets"]) - 1, problem["width"])
    shapes: dict[str, tuple[int, ...]] = {"x": shape, "dy": shape}
    if problem.get("weighted"):
        shapes["weights"] = graph["indices"].shape
    return graph | {
        name: random.uniform(0.5, 1.5, size).astype(problem["dtype"])
        for name, size in shapes.items()
    }


def train_with_pytorch(inputs: Arrays, problem: dict[str, Any]) -> Arrays:
    """In float64 on the CPU."""
    torch = importlib.import_module("torch")
    leaves = {
        name: torch.from_numpy(inputs[name]).double().requires_grad_()
        for name in ("x", "weights")
        if name in inputs
    }
    y = torch.nn.functional.embedding_bag(
        torch.from_numpy(inputs["indices"]).long(),
        leaves["x"],
        torch.from_numpy(inputs["offsets"]).long(),
        mode=problem["reduce"],
        per_sample_weights=leaves.get("weights"),
        include_last_offset=True,
    )
    y.backward(torch.from_numpy(inputs["dy"]).double())
    return {"y": y.detach().numpy()} | {f"d{name}": t.grad.numpy() for name, t in leaves.items()}


def train_with_shapejit(
    command: str, inputs: Arrays, problem: dict[str, Any], outputs: list[str]
) -> Arrays:
    entry = problem | {
        "op": "segment_reduce",
        "pass": "train",
        "gather": True,
        "index_dtype": inputs["indices"].dtype.name,
    }
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        manifest = folder / "graph.json"
        manifest.write_text(json.dumps({"version": 1, "problems": [entry]}))
        for name, array in inputs.items():
            np.save(folder / f"{name}.npy", array)
        arguments = [command, "run", str(manifest)]
        for flag, names in (("--in", list(inputs)), ("--out", outputs)):
            arguments += [flag, *(f"{name}={folder}/{name}.npy" for name in names)]
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
        return {name: np.load(folder / f"{name}.npy") for name in outputs}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("offsets", type=Path)
    parser.add_argument("indices", type=Path)
    parser.add_argument("--command", default="build/bin/shapejit")
    options = parser.parse_args()

    graph = {"offsets": np.load(options.offsets), "indices": np.load(options.indices)}
    failures = 0
    for problem in PROBLEMS:
        inputs = make_inputs(graph, problem)
        expected = train_with_pytorch(inputs, problem)
        actual = train_with_shapejit(options.command, inputs, problem, list(expected))
        for name, exact in expected.items():
            is_selected = problem["reduce"] == "max" and name == "y"
            bound = 0 if is_selected else 2**-16 + float(np.finfo(problem["dtype"]).eps) / 2
            error = np.max(np.abs(actual[name] - exact) / np.maximum(exact, 1e-30))
            agrees = actual[name].shape == exact.shape and error <= bound
            print(
                f"{problem['reduce']} {problem['dtype']} {name} {exact.shape}: relative error "
                f"{error:.2g}, bound {bound:.2g}: {'agrees' if agrees else 'DIFFERENT'}",
                flush=True,
            )
            failures += not agrees
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
