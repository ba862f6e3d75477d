"""Compares the planner's choice with the tuner's best, from `shapejit tune --json`."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any


@dataclass(frozen=True)
class Contest:
    """One step of one case: `first` is the planner's candidate, `best` the fastest."""

    first: dict[str, Any]
    best: dict[str, Any]

    @property
    def share(self) -> float:
        return float(self.best["time_us"] / self.first["time_us"])


def read_candidates(text: str) -> list[dict[str, Any]]:
    """Candidates are one to a line, so the output of a run that was stopped reads too."""
    try:
        return list(json.loads(text)["candidates"])
    except (ValueError, KeyError, TypeError):
        lines = (line.strip(" ,") for line in text.splitlines())
        return [json.loads(line) for line in lines if '"rank"' in line and line.endswith("}")]


def contests(candidates: Iterable[dict[str, Any]]) -> list[Contest]:
    steps = defaultdict(list)
    for candidate in candidates:
        if candidate["verified"]:
            steps[candidate["label"], candidate["step"]].append(candidate)
    return [
        Contest(rows[0], min(rows, key=lambda row: row["time_us"]))
        for rows in steps.values()
        if rows[0]["rank"] == 1
    ]


def report(candidates: list[dict[str, Any]], worst: int) -> str:
    found = contests(candidates)
    groups = defaultdict(list)
    for contest in found:
        family = contest.first["name"].split(".")[0]
        for group in (f"{contest.first['step']} steps", family):
            groups[group].append(contest.share)
    rows = sorted(groups.items(), key=lambda item: (not item[0].endswith(" steps"), item[0]))
    if found:
        rows.insert(0, ("**all**", [contest.share for contest in found]))
    lines = ["| Problems | Steps | Planner's speed over the tuner's | Worst |", "|---|--:|--:|--:|"]
    lines += [
        f"| {group} | {len(shares)} | {geometric_mean(shares):.1%} | {min(shares):.0%} |"
        for group, shares in rows
    ]
    lines += [
        "",
        "| Case | Step | Speed | Planner's | µs | Tuner's | µs | Its rank | Case's roof |",
    ]
    lines += ["|---|---|--:|---|--:|---|--:|--:|--:|"]
    for contest in sorted(found, key=lambda contest: contest.share)[:worst]:
        first, best = contest.first, contest.best
        lines.append(
            f"| {first['label']} | {first['step']} | {contest.share:.0%} | {first['strategy']} "
            f"| {first['time_us']:.1f} | {best['strategy']} | {best['time_us']:.1f} "
            f"| {best['rank']} | {first['roof_us'] or '-'} |"
        )
    lines.append("")
    for row in candidates:
        where = f"{row['label']}, {row['step']}, {row['strategy']}"
        if not row["verified"]:
            lines.append(f"- Failed: {where}: {row.get('fault')}")
        elif row["rank"] == 1 and row["spill_bytes"]:
            lines.append(f"- The planner's choice spills {row['spill_bytes']} bytes: {where}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.peers.planner", description=__doc__)
    parser.add_argument("tuned", type=Path, help="the output of shapejit tune --json")
    parser.add_argument("--worst", type=int, default=25, help="how many steps to list")
    options = parser.parse_args()
    try:
        candidates = read_candidates(options.tuned.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.tuned}: {error}")
    if not candidates:
        parser.error(f"{options.tuned} has no candidates; it must come from shapejit tune --json")
    print(report(candidates, options.worst))


if __name__ == "__main__":
    main()
