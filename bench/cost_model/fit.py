"""Fits the weights of src/ops/pool/cost.cpp to timings, and prints them. Needs NumPy and SciPy.

    scripts/build pool_loads
    python3 bench/cost_model/fit.py [TUNED.json...] [--only REGIME...]

Each TUNED.json is the output of `shapejit tune --json` on an H100. Its dense timings join those in
h100.jsonl, replacing older ones of the same strategy. Time the kernels again when they change.

A fit of all regimes flips many near ties. After a change to one kernel, fit only its regimes: the
others keep the weights that they have in cost.cpp.
"""

import argparse
import json
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares, minimize

Array = Any
Timings = dict[str, dict[str, float]]

DATA = Path(__file__).with_name("h100.jsonl")
SOURCE = Path(__file__).parents[2] / "src/ops/pool/cost.cpp"
HEADER = {"format": "shapejit dense timings", "version": 1}
REGIMES = ["tile", "staged", "plane", "cover", "narrow_tile", "direct_passes", "staged_passes"]
# Rough physical values, in the order of `Weights`. The fit starts here and is drawn back to them.
PRIOR = np.tile(np.log([0.073, 0.025, 0.28, 1, 900, 3, 0.15, 0.08, 2, 3e-4, 1500]), len(REGIMES))
CYCLES_PER_US = 1750
# These three are as in planner.hpp and cost.cpp.
MULTIPROCESSORS = 132
BLOCK_CYCLES = 130
LATER_KERNEL_CYCLES = 4500


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def read_timings(tuned: list[Path]) -> Timings:
    header, *rows = map(json.loads, DATA.read_text().splitlines())
    if header != HEADER:
        raise SystemExit(f"{DATA} starts with {header}, not {HEADER}")
    timings = {compact(row["problem"]): row["times_us"] for row in rows}
    for path in tuned:
        for row in json.loads(path.read_text())["candidates"]:
            if row["verified"] and row["op"] in ("max_pool", "avg_pool", "lp_pool"):
                timings.setdefault(compact(row["problem"]), {})[row["strategy"]] = row["time_us"]
    if tuned:
        rows = [{"problem": json.loads(key), "times_us": times} for key, times in timings.items()]
        DATA.write_text("".join(compact(row) + "\n" for row in [HEADER, *rows]))
    return timings


def current_log_weights() -> Array:
    rows = re.findall(r"^    \{([-+e\d., ]+)\},", SOURCE.read_text(), re.MULTILINE)
    if len(rows) != len(REGIMES):
        raise SystemExit(f"{SOURCE} has {len(rows)} rows of weights, not {len(REGIMES)}")
    return np.log([float(value) for row in rows for value in row.split(",")])


class Fit:
    """One row for each timing of a strategy that the planner still offers."""

    def __init__(self, timings: Timings, program: str) -> None:
        problems = "\n".join(timings)
        lines = subprocess.check_output([program], input=problems, text=True).splitlines()
        rows = []
        for number, (times, line) in enumerate(zip(timings.values(), lines, strict=True)):
            loads = json.loads(line)
            own = [[number, time, *loads[name]] for name, time in times.items() if name in loads]
            rows += own if len(own) > 1 else []
        numbers, times_us, *self.load = np.array(rows).T
        self.problem = np.unique(numbers, return_inverse=True)[1]
        self.measured = np.log(times_us * CYCLES_PER_US)
        self.behind = self.above_least(self.measured)
        self.weight = np.exp(-1.2 * self.behind) + 0.08  # Contenders matter most.

    def above_least(self, values: Array) -> Array:
        least = np.full(self.problem.max() + 1, np.inf)
        np.minimum.at(least, self.problem, values)
        return values - least[self.problem]

    def mean_by_problem(self, values: Array, weights: Array) -> Array:
        return np.bincount(self.problem, values * weights) / np.bincount(self.problem, weights)

    def predicted(self, log_weights: Array) -> Array:
        """The logarithm of `cost_of`."""
        total, regime, blocks, threads, registers, shared, *rest = self.load
        instructions, wavefronts, round_trips, traffic, length, kernels = rest
        table = np.exp(log_weights).reshape(len(REGIMES), -1)[regime.astype(int)]
        memory, cache, issue, wavefront, round_trip, step, tail, ragged, code, bulk, start = table.T
        warps = threads / 32
        by_registers = 2048 / (warps * 8 * np.ceil(registers / 8))
        room = np.minimum.reduce([64 / warps, by_registers, 228 * 1024 / (shared + 1024)])
        blocks = np.maximum(blocks / MULTIPROCESSORS, 1)
        waves = np.maximum(blocks / np.clip(np.floor(room), 1, 32), 1)
        bounds = [
            total / MULTIPROCESSORS * memory,
            blocks * BLOCK_CYCLES,
            total / MULTIPROCESSORS * traffic * cache,
            blocks * warps * instructions * issue,
            blocks * warps * wavefronts * wavefront,
            waves * (round_trips * round_trip + instructions * step),
        ]
        busy = sum(np.square(np.square(bound)) for bound in bounds) ** 0.25
        idle = (tail + ragged * (np.ceil(waves) - waves)) / waves + registers * bulk
        fixed = length * code + start + (kernels - 1) * LATER_KERNEL_CYCLES
        return np.log(busy * (1 + idle) + fixed)

    def residuals(self, log_weights: Array) -> Array:
        """Most of an error that all of a problem's strategies share is forgiven."""
        error = self.predicted(log_weights) - self.measured
        error -= 0.75 * self.mean_by_problem(error, self.weight)[self.problem]
        return np.concatenate([self.weight * error, 0.025 * (log_weights - PRIOR)])

    def regret(self, log_weights: Array) -> float:
        """The log time lost by choosing, softly, what the model ranks first."""
        chance = np.exp(-self.above_least(self.predicted(log_weights)) / 0.015)
        samples = np.minimum(np.bincount(self.problem), 25)
        return float(np.average(self.mean_by_problem(self.behind, chance), weights=samples))

    def solve(self, regimes: list[str]) -> Array:
        current = current_log_weights()
        free = np.repeat(np.isin(REGIMES, regimes), len(PRIOR) // len(REGIMES))

        def whole(part: Array) -> Array:
            log_weights = current.copy()
            log_weights[free] = part
            return log_weights

        def residuals(part: Array) -> Array:
            return self.residuals(whole(part))

        first = least_squares(residuals, PRIOR[free], loss="soft_l1", f_scale=0.04, max_nfev=40).x

        def loss(part: Array) -> float:
            misfit = 0.5 * np.mean(np.abs(residuals(part)))
            return self.regret(whole(part)) + float(misfit + 2e-4 * sum((part - first) ** 2))

        return whole(minimize(loss, first, method="L-BFGS-B", options={"maxiter": 60}).x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tuned", nargs="*", type=Path)
    parser.add_argument("--only", nargs="+", choices=REGIMES, default=REGIMES, metavar="REGIME")
    parser.add_argument("--program", default="build/bin/pool_loads")
    arguments = parser.parse_args()
    fit = Fit(read_timings(arguments.tuned), arguments.program)
    log_weights = fit.solve(arguments.only)
    for regime, row in zip(REGIMES, np.exp(log_weights).reshape(len(REGIMES), -1), strict=True):
        print("    {" + ", ".join(f"{float(f'{value:.3g}'):g}" for value in row) + "},  //", regime)
    error = np.median(np.abs(fit.predicted(log_weights) - fit.measured))
    print(f"{len(fit.measured)} timings, median error {error:.1%}")


if __name__ == "__main__":
    main()
