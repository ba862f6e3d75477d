"""The command, with the real `peer_cases` and stand-ins for what needs a GPU."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from bench.peers import jobs, results
from bench.peers.__main__ import main
from bench.peers.cases import Programs


@pytest.fixture
def command(programs: Programs, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> list[str]:
    def bench(self: Programs, manifest: Path, filters: Sequence[str]) -> dict[str, Any]:
        figures = {"time_us": 2, "roof_us": 1, "bytes": 8, "strategies": ["tile"]}
        cases = self.cases(manifest).values()
        chosen = [case for case in cases if not filters or any(map(case.matches, filters))]
        return {"device": "GPU", "cases": [{"label": case.label, **figures} for case in chosen]}

    workers = jobs.Workers
    monkeypatch.setattr(Programs, "bench", bench)
    monkeypatch.setattr(
        jobs, "Workers", lambda _, count: workers("bench.peers.tests.stand_in_worker", count)
    )
    return ["--programs", str(programs.folder), "--jobs", "1", "-o", str(tmp_path / "out.jsonl")]


def manifest(folder: Path, *names: str) -> str:
    pools = [{"name": name, "op": "max_pool", "shape": [1, 1, 4], "kernel": 2} for name in names]
    path = folder / f"{names[0]}.json"
    path.write_text(json.dumps({"version": 1, "problems": pools}))
    return str(path)


def recorded(folder: Path) -> dict[tuple[str, str], results.Row]:
    return {(row.label, row.peer): row for row in results.read(folder / "out.jsonl").rows()}


def test_a_broken_worker_costs_only_its_case(command: list[str], tmp_path: Path) -> None:
    cases = manifest(tmp_path, "crash", "fault", "next", "last")
    assert main([cases, *command, "--peers", "cudnn", "eager"]) == 0
    rows = recorded(tmp_path)
    assert "its worker failed" in str(rows["crash", "eager"].reason)
    assert rows["fault", "cudnn"].form != rows["fault", "eager"].form
    assert rows["fault", "eager"].form != rows["next", "eager"].form == rows["last", "eager"].form


def test_runs_add_up(command: list[str], tmp_path: Path) -> None:
    arguments = [manifest(tmp_path, "one"), manifest(tmp_path, "two"), *command]
    assert main([*arguments, "--filter", "o*"]) == 0
    assert main([*arguments, "--missing", "--jobs", "3"]) == 0
    assert main([*arguments, "--peers"]) == 0
    runs = {key: row.run for key, row in recorded(tmp_path).items()}
    assert runs == {
        (label, peer): 3 if peer == "shapejit" else run
        for label, run in (("one", 1), ("two", 2))
        for peer in ("shapejit", "cudnn", "eager", "compile")
    }


@pytest.mark.parametrize(
    ("names", "flags", "message"),
    [
        (["a"], ["--filter", "b"], "matches no case"),
        (["a", "a"], [], 'two cases labelled "a"'),
        (["a"], ["--programs", "nowhere"], "peer_cases is missing"),
        (["a\n"], [], "name"),
    ],
)
def test_bad_input_is_named(
    command: list[str],
    tmp_path: Path,
    capsys: pytest.CaptureFixture[str],
    names: list[str],
    flags: list[str],
    message: str,
) -> None:
    assert main([manifest(tmp_path, *names), *command, *flags, "--peers"]) == 2
    assert message in capsys.readouterr().err
