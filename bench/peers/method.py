"""Checks and times one form as `shapejit bench` does its own kernels."""

import contextlib
import math
import statistics
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from .workload import Form, Formula, Inputs, Launch, UnsupportedError, Workload

ROTATION_BYTES = 300e6
MOST_SETS = 1024
REPLAYS = 7
Round = Callable[[], object]


@dataclass(frozen=True)
class Timing:
    time_us: float
    kind: str


def set_count(moved_bytes: float, l2_bytes: int) -> int:
    rotation = max(ROTATION_BYTES, 4 * l2_bytes)
    return max(2, min(math.ceil(rotation / max(moved_bytes, 1)), MOST_SETS))


def rotating_sets(inputs: Inputs, least_bytes: int | None) -> list[Inputs]:
    def copy(tensor: Tensor) -> Tensor:
        return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)

    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    count = set_count(least_bytes or inputs.x.nbytes, l2_bytes)
    return [inputs, *(inputs.map(copy) for _ in range(count - 1))]


def _waits_for_host(launch: Launch) -> bool:
    """This is also the warm-up, in which libraries load and Inductor autotunes."""
    launch()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            outputs = launch()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    sparse = any(output.is_sparse for output in outputs)
    return sparse or any("called a synchronizing" in str(each.message) for each in caught)


def capture(launches: list[Launch]) -> tuple[Round, list[tuple[Tensor, ...]]] | None:
    """None if a library waits for the host where PyTorch does not see it."""
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    graph.capture_begin(pool)
    try:
        try:
            outputs = [launch() for launch in launches]
        finally:
            graph.capture_end()
    except (RuntimeError, UnsupportedError):
        # A failed capture leaves its pool open, and the allocator would then never free memory.
        with contextlib.suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
            torch._C._cuda_releasePool(torch.cuda.current_device(), pool)
        return None
    return graph.replay, outputs


def times_us(run_round: Round, count: int) -> list[float]:
    """All rounds are queued at once, so that a graph never waits for the host."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(count + 1)]
    events[0].record()
    for event in events[1:]:
        run_round()
        event.record()
    events[-1].synchronize()
    return [1e3 * start.elapsed_time(end) for start, end in pairwise(events)]


def measure(
    workload: Workload, form: Form | Formula, sets: list[Inputs], give_up_us: float
) -> Timing:
    """Needs a stream other than the default. A form slower than `give_up_us` is timed once."""
    launches = [form.bind(inputs) for inputs in sets]
    waits = _waits_for_host(launches[0]) or (isinstance(form, Form) and form.waits)
    captured = None if waits else capture(launches)
    if captured:
        kind, (run_round, outputs) = "graph", captured
        for output in outputs[-1]:
            if output.is_floating_point():
                output.fill_(math.nan)
    else:
        kind, outputs = "events", [() for _ in sets]

        def run_round() -> None:
            for index, launch in enumerate(launches):
                outputs[index] = launch()

        run_round()  # The allocator takes its memory from the driver in the first.

    (first_us,) = times_us(run_round, 1)
    workload.check(outputs[-1])
    if first_us / len(sets) > give_up_us:
        return Timing(first_us / len(sets), f"{kind} once")
    return Timing(statistics.median(times_us(run_round, REPLAYS)) / len(sets), kind)
