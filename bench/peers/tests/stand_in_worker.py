"""A worker that needs no GPU. A case's label says how it ends."""

import os
from dataclasses import replace

from bench.peers.jobs import Job, Outcome


def software() -> dict[str, str]:
    return {"stand-in": "1"}


def run(job: Job) -> Outcome:
    if job.case.label == "crash":
        os._exit(1)
    rows = [replace(job.blank, peer=peer, form=str(os.getpid()), time_us=3) for peer in job.peers]
    return Outcome(rows[:1], worker_is_sound=False) if job.case.label == "fault" else Outcome(rows)
