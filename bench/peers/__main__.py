"""Times shapejit beside its peers, then writes the table and the chart beside the results file.

An existing results file is added to, and what is timed again is replaced. With no manifest, only
the table and the chart are made.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from . import chart, jobs, report, results
from .cases import BenchmarkError, Programs
from .results import PEERS, SHAPEJIT, Recorder, Row


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench.peers", description=__doc__)
    add = parser.add_argument
    add("manifests", nargs="*", type=Path, metavar="MANIFEST", help="each is a suite of that name")
    add("-o", "--results", type=Path, required=True, metavar="FILE.jsonl")
    add("--filter", action="append", default=[], metavar="GLOB", help="as for shapejit bench")
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="alone, it means none")
    add("--missing", action="store_true", help="time only the peers that a case has no row for")
    add("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16), help="worker processes")
    add("--programs", type=Path, default=Path("build/bin"), help="holds shapejit and peer_cases")
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.results.suffix != ".jsonl":
        parser.error(f"--results is {options.results}; its name must end in .jsonl")
    if len({path.stem for path in options.manifests}) < len(options.manifests):
        parser.error("two manifests have the same file name, which names a suite")
    return options


def time_shapejit(
    options: argparse.Namespace, recorder: Recorder, workers: jobs.Workers, lock: Path
) -> list[jobs.Job]:
    """Gives the jobs that are left for the peers."""
    programs = Programs(options.programs)
    suites = {manifest: programs.cases(manifest) for manifest in options.manifests}
    for pattern in options.filter:
        if not any(case.matches(pattern) for cases in suites.values() for case in cases.values()):
            raise BenchmarkError(f'--filter "{pattern}" matches no case')
    benches = {}
    for manifest, cases in suites.items():
        filters = [each for each in options.filter if any(c.matches(each) for c in cases.values())]
        if filters or not options.filter:
            print(f"Timing shapejit on {manifest}", file=sys.stderr)
            benches[manifest] = programs.bench(manifest, filters)

    waiting = []
    for manifest, bench in benches.items():
        recorder.begin(time.strftime("%Y-%m-%d"), bench["device"], workers.software())
        for each in bench["cases"]:
            case = suites[manifest][each["label"]]
            names = case.suite, case.label, case.digest, case.pass_name
            blank = Row(recorder.run, *names, SHAPEJIT, roof_us=each["roof_us"])
            own = replace(blank, form=" + ".join(each["strategies"]), reason=each.get("fault"))
            recorder.add(replace(own, time_us=each["time_us"], timing="graph"))
            done = {peer for peer, _ in recorder.results.cases[case.suite, case.label]}
            wanted = [peer for peer in options.peers if not (options.missing and peer in done)]
            waiting += jobs.Job(programs, lock, case, each["bytes"], blank).split(wanted)
    return waiting


def measure(options: argparse.Namespace) -> None:
    start, recorder = time.monotonic(), Recorder(options.results)
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # The workers already fill the cores.
    workers = jobs.Workers(f"{__package__}.worker", options.jobs if options.peers else 0)
    with contextlib.closing(workers), tempfile.NamedTemporaryFile() as lock:
        waiting = time_shapejit(options, recorder, workers, Path(lock.name))
        for count, rows in enumerate(workers.run(waiting), start=1):
            recorder.add(*rows)
            progress = f"{time.monotonic() - start:.0f} s, {count}/{len(waiting)}"
            for row in rows:
                outcome = f"{row.time_us} us" if row.time_us else row.reason
                who = f"{row.peer} {row.form}".strip()
                print(f"[{progress}] {row.label}: {who}: {outcome}", file=sys.stderr)
    results.write(options.results, recorder.results)


def main(arguments: list[str] | None = None) -> int:
    options = parse_options(arguments)
    try:
        if options.manifests:
            measure(options)
        found = results.read(options.results)
        groups = report.groups(found)
        options.results.with_suffix(".md").write_text(report.page(found), encoding="utf-8")
        options.results.with_suffix(".svg").write_text(chart.draw(found), encoding="utf-8")
    except (BenchmarkError, OSError) as error:
        print(f"bench.peers: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"bench.peers: stopped; --missing completes {options.results}", file=sys.stderr)
        return 130
    print(report.summary(groups))
    return int(any(row.peer == SHAPEJIT and row.time_us is None for row in found.rows()))


if __name__ == "__main__":
    sys.exit(main())
