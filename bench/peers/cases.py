"""A manifest's cases and shapejit's times for them, from the project's own programs."""

import hashlib
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any


class BenchmarkError(Exception):
    """Stops the benchmark with a message."""


@dataclass(frozen=True)
class Case:
    manifest: Path
    index: int
    label: str
    pass_name: str
    problem: dict[str, Any]
    """Only the fields that differ from their defaults."""
    example: dict[str, Any]

    @property
    def suite(self) -> str:
        return self.manifest.stem

    @property
    def digest(self) -> str:
        """Tells a case from an earlier, different one of the same label."""
        text = json.dumps([self.pass_name, self.problem, self.example], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def matches(self, pattern: str) -> bool:
        """As `shapejit bench --filter` has it."""
        whole = self.label + "/"
        return whole.startswith(pattern + "/") or fnmatchcase(whole, pattern + "/*")


@dataclass(frozen=True)
class Programs:
    """The folder that holds `shapejit` and `peer_cases`."""

    folder: Path

    def cases(self, manifest: Path) -> dict[str, Case]:
        cases: dict[str, Case] = {}
        for index, line in enumerate(self._run("peer_cases", [manifest]).splitlines()):
            each = json.loads(line)
            label = each["label"]
            if label in cases:
                raise BenchmarkError(f'{manifest} has two cases labelled "{label}"; rename one')
            cases[label] = Case(
                manifest, index, label, each["pass"], each["problem"], each["example"]
            )
        return cases

    def write_example(self, case: Case, folder: Path) -> dict[str, int]:
        """Writes the inputs that have structure, such as offsets.npy, and gives the sizes."""
        return dict(json.loads(self._run("peer_cases", [case.manifest, str(case.index), folder])))

    def bench(self, manifest: Path, filters: Sequence[str]) -> dict[str, Any]:
        flags = [f"--filter={each}" for each in filters]
        # It exits with 1 if a case fails its check, and then still reports every case.
        output = self._run("shapejit", ["bench", "--json", *flags, "--", manifest], '"overall"')
        return dict(json.loads(output))

    def _run(self, name: str, arguments: Sequence[str | Path], last_key: str | None = None) -> str:
        program = self.folder.absolute() / name
        if not program.is_file():
            raise BenchmarkError(f"{program} is missing; run scripts/build, or give --programs")
        done = subprocess.run(
            [program, *arguments], capture_output=True, encoding="utf-8", errors="replace"
        )
        if done.returncode and not (last_key and last_key in done.stdout.rstrip().split("\n")[-1]):
            raise BenchmarkError(done.stderr.strip() or f"{name} exited with {done.returncode}")
        return done.stdout
