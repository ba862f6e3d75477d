"""Times some peers on one case. Workers compile at the same time, and take the GPU in turns."""

import contextlib
import fcntl
import math
import re
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from . import compiled, cub, sparse
from .cases import Case, Programs
from .dense import Dense
from .jobs import Job, Outcome
from .method import measure, rotating_sets
from .ragged import Ragged
from .results import Row
from .workload import FLOATS, Form, Formula, UnsupportedError, Workload, WrongResultError

MOST_KEPT_BYTES = 6 << 30
Example = tuple[dict[str, int], dict[str, torch.Tensor]]


def software() -> dict[str, str]:
    return {
        "PyTorch": str(torch.__version__),
        "CUDA": str(torch.version.cuda),
        "cuDNN": str(torch.backends.cudnn.version()),
    }


def read_example(programs: Programs, case: Case) -> Example:
    with tempfile.TemporaryDirectory() as folder:
        sizes = programs.write_example(case, Path(folder))
        return sizes, {
            file.stem: torch.from_numpy(np.load(file)) for file in Path(folder).iterdir()
        }


def make_workload(case: Case, example: Example, device: torch.device) -> Workload:
    if case.pass_name not in ("forward", "train", "rulebook"):
        raise UnsupportedError(f"peers are not timed for the pass {case.pass_name}")
    sizes, arrays = example[0], {name: array.to(device) for name, array in example[1].items()}
    if case.problem["op"] == "segment_reduce":
        return Ragged.of(case, sizes, arrays)
    if case.problem["op"] == "sparse_pool":
        return sparse.workload(case, sizes, arrays)
    return Dense(case, device)


def reason(error: Exception) -> str:
    text = re.split(r"\n|(?<=[a-z)]\.) ", str(error).strip())[0][:160]
    if isinstance(error, WrongResultError):
        return f"failed its check: {text}"
    return text if isinstance(error, UnsupportedError) else f"{type(error).__name__}: {text}"


@cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


@contextlib.contextmanager
def _turn(lock: Path) -> Iterator[None]:
    """The GPU for this process alone. The system frees the lock of a worker that dies."""
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        with torch.cuda.stream(_stream()):
            try:
                yield
            finally:
                if _gpu_works():
                    torch.cuda.empty_cache()


def _gpu_works() -> bool:
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return False
    return True


class _Trial:
    def __init__(self, job: Job) -> None:
        self.job, self.example = job, read_example(job.programs, job.case)
        self.rows: list[Row] = []

    @contextlib.contextmanager
    def recording_failure(self, peer: str, form: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.rows.append(replace(self.job.blank, peer=peer, form=form, reason=reason(error)))

    def workload(self, solved: bool = True) -> Workload:
        workload = make_workload(self.job.case, self.example, torch.device("cuda"))
        if solved:
            workload.solve()
        return workload

    def time(self, workload: Workload, forms: list[tuple[str, Form | Formula]]) -> None:
        sets = rotating_sets(workload.inputs, self.job.least_bytes) if forms else []
        best_us = math.inf
        for peer, form in forms:
            if not _gpu_works():
                break
            with self.recording_failure(peer, form.name):
                timing = measure(workload, form, sets, give_up_us=min(max(3 * best_us, 5e3), 50e3))
                best_us = min(best_us, timing.time_us)
                row = replace(self.job.blank, peer=peer, form=form.name, timing=timing.kind)
                self.rows.append(replace(row, time_us=round(timing.time_us, 2)))

    def time_as_they_are(self) -> None:
        workload, forms = self.workload(), []
        for peer in self.job.peers:
            with self.recording_failure(peer):
                forms += [(peer, form) for form in workload.forms(peer)]
        self.time(workload, forms)

    def plan_compilations(self) -> list[compiled.Compilation]:
        workload = self.workload(solved=False)
        formulas = [form for form in workload.forms("compile") if isinstance(form, Formula)]
        return [compiled.Compilation(formula, workload.inputs) for formula in formulas]

    def run(self) -> None:
        job = self.job
        if job.peers == ("cub",) and job.case.problem.get("dtype", "f32") in FLOATS:
            cub.build(job.case.problem, job.case.pass_name)
        if job.peers != ("compile",):
            with _turn(job.lock):
                self.time_as_they_are()
            return
        compiled.forget()
        with _turn(job.lock):
            compilations = self.plan_compilations()
        forms: list[tuple[str, Form | Formula]] = []
        for each in compilations:
            with self.recording_failure("compile", each.formula.name):
                each.compile()
                forms.append(("compile", each.formula))
        with _turn(job.lock):
            self.time(self.workload(), forms)


def run(job: Job) -> Outcome:
    warnings.simplefilter("ignore")
    trial = _Trial(job)
    try:
        trial.run()
    except Exception as error:
        trial.rows += job.failed(reason(error))
    if not torch.cuda.is_initialized():
        return Outcome(trial.rows)
    # Memory that a worker cannot give back would fail the others' cases.
    return Outcome(trial.rows, _gpu_works() and torch.cuda.memory_reserved() < MOST_KEPT_BYTES)
