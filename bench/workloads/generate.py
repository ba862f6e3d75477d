#!/usr/bin/env python3
"""Writes a manifest of plausible problems, to try the planner on shapes it was not tuned for.

A seed always gives the same list, and a shorter list is the start of a longer one.
"""

import argparse
import json
import math
import random
import signal
from collections.abc import Callable, Sequence
from typing import Any

Problem = dict[str, Any]

ITEM_BYTES = {"f32": 4, "f16": 2, "bf16": 2}
# An H100 moves these in 5 and 70 us; a train pass takes up to three times as long.
LEAST_BYTES, MOST_BYTES = 8e6, 200e6
USUAL_CHANNELS = (16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 320, 384, 512, 768, 1024)
ODD_CHANNELS = (5, 7, 10, 17, 21, 33, 58, 81, 116, 133, 150, 255, 257)
USUAL_SIDES = (14, 16, 20, 28, 32, 40, 56, 64, 80, 96, 112, 128)
# Kernel, stride and padding. The common ones are repeated.
USUAL_WINDOWS = 3 * ((2, 2, 0), (3, 2, 1), (3, 1, 1)) + (
    (3, 2, 0), (2, 1, 0), (3, 3, 0), (4, 4, 0), (4, 2, 1), (5, 1, 2), (5, 3, 0), (5, 2, 2),
)  # fmt: skip


class Draw(random.Random):
    """Each method that is named in `FAMILIES` draws one problem of its family."""

    def log_uniform(self, low: float, high: float) -> int:
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def odd(self, low: int, high: int) -> int:
        return self.log_uniform(low, high) | 1

    def dtype(self) -> str:
        return self.choice(("f32", "f32", "f16", "bf16"))

    def count_to_fill(self, elements_each: float, dtype: str) -> int:
        """How many items of this size make an input of a size worth timing."""
        size = self.log_uniform(LEAST_BYTES, MOST_BYTES)
        return max(1, round(size / (elements_each * ITEM_BYTES[dtype])))

    def window(self, choices: Sequence[tuple[int, int, int]] = USUAL_WINDOWS) -> Problem:
        kernel, stride, padding = self.choice(choices)
        op = self.choices(("max_pool", "avg_pool", "lp_pool"), (11, 8, 1))[0]
        fields: Problem = {"op": op, "kernel": kernel, "stride": stride}
        if padding and op != "lp_pool":
            fields["padding"] = padding
        if stride > 1 and op != "lp_pool" and self.random() < 0.15:
            fields["ceil_mode"] = True
        if padding and op == "avg_pool" and self.random() < 0.3:
            fields["count_include_pad"] = False
        return fields

    def bins(self, size: int | list[int]) -> Problem:
        return {"op": self.choice(("avg_pool", "avg_pool", "max_pool")), "output_size": size}

    def dense(self, fields: Problem, channels: int, plane: list[int], batch: int = 0) -> Problem:
        dtype = self.dtype()
        layout = self.choice(("channels_first", "channels_last"))
        traffic = math.prod(plane) * (2 if fields.get("stride") == 1 else 1)
        while channels > 1 and channels * traffic * ITEM_BYTES[dtype] > MOST_BYTES:
            channels //= 2
        shape = [batch or self.count_to_fill(channels * traffic, dtype), channels, *plane]
        return {**fields, "shape": shape, "layout": layout, "dtype": dtype}

    def usual(self) -> Problem:
        return self.dense(
            self.window(), self.choice(USUAL_CHANNELS), [self.choice(USUAL_SIDES)] * 2
        )

    def image(self) -> Problem:
        plane = self.choice(([224, 224], [299, 299], [480, 640], [720, 1280], [1080, 1920]))
        return self.dense(self.window(), self.choice((1, 3, 3)), plane)

    def odd_channels(self) -> Problem:
        return self.dense(self.window(), self.choice(ODD_CHANNELS), [self.choice(USUAL_SIDES)] * 2)

    def odd_width(self) -> Problem:
        plane = [self.odd(9, 200), self.odd(9, 300)]
        return self.dense(self.window(), self.choice(USUAL_CHANNELS[:10]), plane)

    def single(self) -> Problem:
        fields = self.window() if self.random() < 0.75 else self.bins(1)
        channels = self.choice(USUAL_CHANNELS)
        side = math.isqrt(self.log_uniform(2e6, 2e7) // channels)
        return self.dense(fields, channels, [side, side], batch=1)

    def large_plane(self) -> Problem:
        fields = self.window() if self.random() < 0.7 else self.bins(self.choice((1, 1, 8, 224)))
        plane = [self.log_uniform(1500, 4500), self.log_uniform(1500, 4500)]
        return self.dense(fields, self.choice((1, 2, 4)), plane)

    def small_plane(self) -> Problem:
        window = self.window(((2, 2, 0), (3, 1, 1), (3, 2, 1), (2, 1, 0)))
        fields = window if self.random() < 0.6 else self.bins(1)
        return self.dense(fields, self.choice(USUAL_CHANNELS[6:]), [self.randint(3, 10)] * 2)

    def signal(self) -> Problem:
        windows = ((2, 2, 0), (3, 2, 1), (3, 1, 1), (4, 4, 0), (5, 5, 0), (9, 1, 4), (16, 8, 0),
                   (25, 1, 12), (31, 2, 15))  # fmt: skip
        fields = self.window(windows) if self.random() < 0.85 else self.bins(self.choice((1, 100)))
        return self.dense(fields, self.choice((1, 2, 12, 64, 256)), [self.log_uniform(1e3, 2e6)])

    def wide_window(self) -> Problem:
        kernel = self.choice((7, 7, 8, 9, 11, 13, 15, 16, 21, 31))
        stride = self.choice((1, 1, 2, kernel // 2, kernel))
        fields = self.window([(kernel, stride, kernel // 2 if stride <= 2 else 0)])
        side = self.log_uniform(2 * kernel, 400)
        return self.dense(fields, self.choice((1, 3, 16, 32, 64, 128)), [side, side])

    def adaptive(self) -> Problem:
        size = self.choice((2, 3, 5, 6, 7, 14, 32))
        plane = [self.log_uniform(size + 1, 16 * size) for _ in range(2)]
        plane = [side + (side % size == 0) for side in plane]
        return self.dense(self.bins(size), self.choice(USUAL_CHANNELS), plane)

    def whole_plane(self) -> Problem:
        channels = self.choice(USUAL_CHANNELS + ODD_CHANNELS[6:])
        return self.dense(self.bins(1), channels, [self.log_uniform(7, 200)] * 2)

    def volume(self) -> Problem:
        fields = self.window(((2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 1, 1)))
        plane = [self.log_uniform(4, 64)] + [self.log_uniform(7, 100)] * 2
        return self.dense(fields, self.choice((1, 4, 16, 32, 45, 64, 128)), plane)

    def sliced(self) -> Problem:
        """A crop of a larger tensor, or some of its channels."""
        problem = self.usual()
        _, channels, height, width = problem["shape"]
        if self.random() < 0.5:
            channels += self.choice((channels, channels // 2, 3))
        else:
            margin = self.choice((1, 2, 8))
            height, width = height + margin, width + margin
        if problem["layout"] == "channels_first":
            strides = [channels * height * width, height * width, width, 1]
        else:
            strides = [channels * height * width, 1, width * channels, channels]
        return {**problem, "input_strides": strides}

    def segments(self) -> Problem:
        dtype = self.dtype()
        width = self.choice((1, 3, 8, 16, 32, 50, 64, 96, 128, 200, 256, 513, 768))
        reduce = self.choice(("sum", "sum", "mean", "max"))
        entries = min(self.count_to_fill(width, dtype), 8_000_000)
        length = min(self.log_uniform(2, 1000), entries // 16)
        lengths = self.choice(("constant", "uniform", "power_law", "power_law", "one_giant"))
        example = {"segments": entries // length, "mean_length": length, "lengths": lengths}
        fields: Problem = {"op": "segment_reduce", "reduce": reduce, "width": width, "dtype": dtype}
        if width >= 8 and self.random() < 0.6:
            fields["gather"] = True
            example["rows"] = self.log_uniform(entries / 4, entries * 2)
            example["indices"] = self.choice(("uniform", "power_law"))
            if reduce != "max" and self.random() < 0.5:
                fields["gradient"] = "sparse"
            if reduce == "sum" and self.random() < 0.3:
                fields["weighted"] = True
        return {**fields, "example": example}

    def cloud(self) -> Problem:
        dtype = self.dtype()
        channels = self.choice((4, 16, 20, 32, 64, 96, 128, 256))
        sites = self.log_uniform(20_000, 150_000)
        window = self.choice(({"kernel": 2, "stride": 2}, {"kernel": 3, "stride": 2, "padding": 1},
                              {"kernel": 3, "submanifold": True}))  # fmt: skip
        return {
            "op": "sparse_pool",
            "reduce": self.choice(("max", "max", "avg")),
            "channels": channels,
            "grid": self.choice(([41, 1600, 1408], [80, 1600, 1600], [256, 512, 512])),
            **window,
            "dtype": dtype,
            "example": {
                "sites": sites,
                "batch": min(self.count_to_fill(2 * sites * channels, dtype), 8),
            },
        }


# Taken in turn, so that even a short list has every family.
FAMILIES: tuple[Callable[[Draw], Problem], ...] = (
    Draw.usual, Draw.image, Draw.odd_channels, Draw.odd_width, Draw.single, Draw.large_plane,
    Draw.segments, Draw.small_plane, Draw.signal, Draw.wide_window, Draw.adaptive,
    Draw.whole_plane, Draw.volume, Draw.sliced, Draw.segments, Draw.cloud,
)  # fmt: skip
SUITES = {"dense": ("max_pool", "avg_pool", "lp_pool"), "segment": ("segment_reduce",),
          "sparse": ("sparse_pool",)}  # fmt: skip


def generate(count: int, seed: int, suites: Sequence[str] = tuple(SUITES)) -> list[Problem]:
    """Problem FAMILY.N is the same whatever the count and the suites."""
    ops = {op for suite in suites for op in SUITES[suite]}
    problems: list[Problem] = []
    number = 0
    while len(problems) < count:
        family = FAMILIES[number % len(FAMILIES)]
        draw = Draw(f"{seed}.{number}")
        problem = family(draw)
        if problem["op"] in ops:
            name = f"{family.__name__}.{number}"
            problems.append({"name": name, **problem, "pass": draw.choice(("forward", "train"))})
        number += 1
    return problems


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # A reader such as `head` may stop early.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=320, help="problems; 320 by default")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument(
        "--pass",
        dest="only_pass",
        choices=("forward", "backward", "train"),
        help="by default each problem draws forward or train",
    )
    options = parser.parse_args()
    if not 1 <= options.count <= 100_000:
        parser.error("--count must be from 1 to 100000")
    problems = generate(options.count, options.seed, options.suite)
    lines = (json.dumps({**each, "pass": options.only_pass or each["pass"]}) for each in problems)
    print('{"version": 1, "problems": [\n' + ",\n".join(lines) + "\n]}")


if __name__ == "__main__":
    main()
