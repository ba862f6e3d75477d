"""The generator of problems, and the report on the planner."""

import json
from pathlib import Path
from typing import Any

from bench.peers import planner
from bench.peers.cases import Programs
from bench.workloads.generate import FAMILIES, generate


def test_generated_problems_are_valid(programs: Programs, tmp_path: Path) -> None:
    problems = generate(2000, seed=5)
    manifest = tmp_path / "generated.json"
    manifest.write_text(json.dumps({"version": 1, "problems": problems}))
    families = {label.split(".")[0] for label in programs.cases(manifest)}
    assert families == {family.__name__ for family in FAMILIES}


def test_a_problem_follows_from_the_seed_and_its_number() -> None:
    problems = generate(64, seed=1)
    assert generate(20, seed=1) == problems[:20]
    assert generate(4, 1, ["sparse"]) == [each for each in problems if each["op"] == "sparse_pool"]
    assert generate(20, seed=2) != problems[:20]


def candidate(name: str, rank: int, time_us: float | None, spills: int = 0) -> dict[str, Any]:
    return {"name": name, "label": name, "step": "forward", "rank": rank, "strategy": f"s{rank}",
            "verified": time_us is not None, "time_us": time_us, "spill_bytes": spills,
            "roof_us": 1}  # fmt: skip


CANDIDATES = [
    candidate("odd.1", 1, 40, spills=8),
    candidate("odd.1", 2, 10),
    candidate("odd.2", 1, 5),
    candidate("odd.2", 2, 6, spills=16),
    candidate("odd.3", 1, None),
    candidate("odd.3", 2, 7),
]


def test_the_planner_is_compared_with_the_best() -> None:
    text = planner.report(CANDIDATES, worst=1)
    assert "| odd | 2 | 50.0% | 25% |" in text
    assert "| odd.1 | forward | 25% | s1 | 40.0 | s2 | 10.0 | 2 | 1 |" in text
    assert [line for line in text.splitlines() if line.startswith("- ")] == [
        "- The planner's choice spills 8 bytes: odd.1, forward, s1",
        "- Failed: odd.3, forward, s1: None",
    ]


def test_a_stopped_tuning_run_is_read() -> None:
    text = '{"device":"GPU","candidates":[\n ' + "\n,".join(map(json.dumps, CANDIDATES))
    assert planner.read_candidates(text + "\n]}") == CANDIDATES
    assert planner.read_candidates(text[:-9]) == CANDIDATES[:-1]
