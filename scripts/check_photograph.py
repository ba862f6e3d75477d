#!/usr/bin/env python3
"""Checks that `shapejit run` pools a photograph to the same bits as PyTorch.

It needs a GPU, NumPy and PyTorch, and scikit-image unless --image is given.
"""

import argparse
import importlib
import itertools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def load_photograph(path: Path | None) -> Array:
    """One image as batch, channels, height, width: a view that is not in row-major order."""
    pixels: Array = np.load(path) if path else importlib.import_module("skimage.data").astronaut()
    return pixels.transpose(2, 0, 1)[np.newaxis]


def pool_with_pytorch(x: Array, layout: str) -> tuple[Array, Array]:
    torch = importlib.import_module("torch")
    order = torch.channels_last if layout == "channels_last" else torch.contiguous_format
    # PyTorch pools no integers on the GPU, and a float32 holds every byte.
    values = x.astype(np.float32) if x.dtype == np.uint8 else x
    tensor = torch.from_numpy(values).cuda().contiguous(memory_format=order)
    y, argmax = torch.nn.functional.max_pool2d(tensor, 3, 2, 1, return_indices=True)
    return y.cpu().numpy().astype(x.dtype), argmax.cpu().numpy()


def pool_with_shapejit(command: str, x: Array, layout: str, with_argmax: bool) -> list[Array]:
    problem = {
        "op": "max_pool",
        "shape": x.shape,
        "kernel": 3,
        "stride": 2,
        "padding": 1,
        "dtype": x.dtype.name,
        "layout": layout,
        "argmax": "plane" if with_argmax else "none",
    }
    names = ["y", "argmax"] if with_argmax else ["y"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        manifest = folder / "photograph.json"
        manifest.write_text(json.dumps({"version": 1, "problems": [problem]}))
        np.save(folder / "x.npy", x)
        arguments = [command, "run", str(manifest), "--in", f"x={folder}/x.npy", "--out"]
        arguments += [f"{output}={folder}/{output}.npy" for output in names]
        subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
        return [np.load(folder / f"{output}.npy") for output in names]


def same_bits(left: Array, right: Array) -> bool:
    return (left.dtype, left.shape, left.tobytes()) == (right.dtype, right.shape, right.tobytes())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default="build/bin/shapejit")
    parser.add_argument("--image", type=Path, help="a .npy of uint8: height, width, channels")
    options = parser.parse_args()

    pixels = load_photograph(options.image)
    normalized = (pixels / 255 - 0.45) / 0.225
    cases: list[tuple[Array, bool]] = [
        (normalized.astype(np.float32), False),
        (normalized.astype(np.float16), True),
        (pixels, False),
    ]
    failures = 0
    for (x, with_argmax), layout in itertools.product(cases, ["channels_first", "channels_last"]):
        actual = pool_with_shapejit(options.command, x, layout, with_argmax)
        expected = pool_with_pytorch(x, layout)[: len(actual)]
        agrees = all(same_bits(*pair) for pair in zip(actual, expected, strict=True))
        outputs = "y and argmax" if with_argmax else "y"
        verdict = "the same bits" if agrees else "DIFFERENT"
        print(f"{x.dtype.name} {x.shape} {layout}, {outputs}: {verdict}", flush=True)
        failures += not agrees
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
