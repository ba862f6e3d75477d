"""Shares the peers' work among processes, so that a peer that crashes costs only its own case."""

import multiprocessing
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from .cases import Case, Programs
from .results import Row

# Which peers have each kind of op at all.
ENTRANTS = {
    "max_pool": ("cudnn", "eager", "compile"),
    "avg_pool": ("cudnn", "eager", "compile"),
    "lp_pool": ("cudnn", "eager", "compile"),
    "segment_reduce": ("cusparse", "eager", "cub", "compile"),
    "sparse_pool": ("cusparse", "eager", "compile"),
}
COMPILING = ("cub", "compile")


@dataclass(frozen=True)
class Job:
    programs: Programs
    lock: Path
    case: Case
    least_bytes: int | None
    blank: Row
    """What all of this job's rows have in common."""
    peers: tuple[str, ...] = ()

    def failed(self, reason: str) -> list[Row]:
        return [replace(self.blank, peer=peer, reason=reason) for peer in self.peers]

    def split(self, wanted: Sequence[str]) -> list["Job"]:
        """A job for each peer that compiles, and one for the rest."""
        peers = [peer for peer in ENTRANTS.get(self.case.problem["op"], ()) if peer in wanted]
        groups = [tuple(peer for peer in peers if peer not in COMPILING)]
        groups += [(peer,) for peer in peers if peer in COMPILING]
        return [replace(self, peers=group) for group in groups if group]


@dataclass(frozen=True)
class Outcome:
    rows: list[Row]
    worker_is_sound: bool = True


def run_all(
    work: Callable[[Job], Outcome], jobs: Sequence[Job], workers: int
) -> Iterator[list[Row]]:
    """Gives each job's rows as it ends.

    Loading a library takes a turn on the GPU in each process, so only two take the jobs that do not
    compile. While one has the GPU, the other makes its next example.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([work.__module__])
    compiling = [job for job in reversed(jobs) if job.peers[0] in COMPILING]
    ready = [job for job in reversed(jobs) if job.peers[0] not in COMPILING]
    finished: queue.SimpleQueue[list[Row]] = queue.SimpleQueue()

    def serve(*lists: list[Job]) -> None:
        process = ProcessPoolExecutor(1, context)
        for waiting in lists:
            while job := _pop(waiting):
                try:
                    outcome = process.submit(work, job).result()
                except Exception as error:
                    outcome = Outcome(job.failed(f"its worker failed: {error}"), False)
                finished.put(outcome.rows)
                if not outcome.worker_is_sound:
                    process.shutdown()
                    process = ProcessPoolExecutor(1, context)
        with_no_work_left.append(process)

    with_no_work_left: list[ProcessPoolExecutor] = []
    threads = [
        threading.Thread(target=serve, args=(ready, compiling) if index < 2 else (compiling,))
        for index in range(workers)
    ]
    try:
        for thread in threads:
            thread.start()
        for _ in jobs:
            yield finished.get()
    finally:
        compiling.clear()
        ready.clear()
        for thread in threads:
            thread.join()
        # Only now, since a process that exits keeps the GPU busy freeing its memory.
        for process in with_no_work_left:
            process.shutdown(wait=False)


def _pop(jobs: list[Job]) -> Job | None:
    try:
        return jobs.pop()
    except IndexError:
        return None
