"""Times dynamic plans against specialized ones over 200 batch sizes.

    python3 bench/dynamic.py [--command build/bin/shapejit] [--write FILE]

The batch sizes take turns among a few layers, and each is timed specialized, with a dynamic batch,
and with dynamic spatial extents too. `--write` only writes the manifest, for `shapejit warm`.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

MOST_BATCHES = 200
MODES = {"specialized": [], "batch": ["batch"], "spatial": ["batch", "spatial"]}
STEM = {
    "op": "max_pool",
    "shape": [64, 112, 112],
    "kernel": 3,
    "stride": 2,
    "padding": 1,
}
BRANCH = {
    "op": "avg_pool",
    "shape": [288, 35, 35],
    "kernel": 3,
    "stride": 1,
    "padding": 1,
}
SQUEEZE = {"op": "avg_pool", "shape": [96, 56, 56], "output_size": 1}
LAYERS: list[Entry] = [
    {**layer, "layout": layout, "dtype": dtype}
    for layer in (STEM, BRANCH, SQUEEZE)
    for layout, dtype in (("channels_first", "f32"), ("channels_last", "f16"))
]


def entries() -> Iterator[Entry]:
    for batch in range(1, MOST_BATCHES + 1):
        layer = LAYERS[batch % len(LAYERS)]
        shape = [batch, *layer["shape"]]
        for mode, dynamic in MODES.items():
            entry = {**layer, "name": f"{mode}.{batch}", "shape": shape}
            if dynamic:
                largest = [MOST_BATCHES, *layer["shape"]]
                entry.update(shape=largest, dynamic=dynamic, example={"shape": shape})
            yield entry


def report(cases: list[Entry]) -> None:
    times = {case["name"]: case["time_us"] for case in cases}
    for mode in ("batch", "spatial"):
        ratios = {
            batch: times[f"{mode}.{batch}"] / times[f"specialized.{batch}"]
            for batch in range(1, MOST_BATCHES + 1)
        }
        worst = max(ratios, key=ratios.__getitem__)
        print(
            f"dynamic {MODES[mode]}: {statistics.geometric_mean(ratios.values()):.3f} times the "
            f"specialized time overall; at worst {ratios[worst]:.2f}, at batch {worst}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default="build/bin/shapejit")
    parser.add_argument("--write", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    text = json.dumps({"version": 1, "problems": list(entries())})
    if arguments.write:
        arguments.write.write_text(text)
        return
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "dynamic.json")
        manifest.write_text(text)
        command = [arguments.command, "bench", str(manifest), "--json"]
        result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    print(result["device"])
    report(result["cases"])


if __name__ == "__main__":
    main()
