"""The Markdown tables, from the results alone."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from .results import PEERS, SHAPEJIT, Results, Row

FASTEST = "fastest"
"""Stands for each case's fastest peer."""


@dataclass(frozen=True)
class Standing:
    """One case."""

    rows: list[Row]

    def best(self, peer: str) -> Row | None:
        peers = PEERS if peer == FASTEST else (peer,)
        timed = [row for row in self.rows if row.peer in peers and row.time_us]
        return min(timed, key=lambda row: row.time_us or 0, default=None)

    def winner(self) -> str | None:
        row = self.best(FASTEST)
        return row.peer if row else None

    def time_us(self, peer: str) -> float | None:
        row = self.best(peer)
        return row.time_us if row else None

    def share(self, peer: str) -> float | None:
        row = self.best(peer)
        return row.roof_us / row.time_us if row and row.roof_us and row.time_us else None

    def speedup(self, peer: str = FASTEST) -> float | None:
        ours, theirs = self.time_us(SHAPEJIT), self.time_us(peer)
        return theirs / ours if ours and theirs else None


@dataclass(frozen=True)
class Group:
    """The cases of one suite and pass."""

    name: str
    cases: list[Standing]

    def shares(self, peer: str) -> list[float]:
        return [share for case in self.cases if (share := case.share(peer))]

    def speedups(self, peer: str = FASTEST) -> list[float]:
        return [speedup for case in self.cases if (speedup := case.speedup(peer))]

    def peers(self) -> list[str]:
        return [peer for peer in PEERS if any(case.best(peer) for case in self.cases)]


def groups(results: Results) -> list[Group]:
    found: dict[str, Group] = {}
    for rows in results.cases.values():
        case = Standing(list(rows.values()))
        name = f"{case.rows[0].suite} {case.rows[0].pass_name}"
        found.setdefault(name, Group(name, [])).cases.append(case)
    return list(found.values())


def _text(value: str) -> str:
    return re.sub(r"[\\|<>*`\[\]&]", r"\\\g<0>", " ".join(value.split()))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A heading that starts with ">" is over numbers."""
    top = [heading.removeprefix(">") for heading in headings]
    rule = ["--:" if heading.startswith(">") else "---" for heading in headings]
    return "\n".join("| " + " | ".join(map(_text, row)) + " |" for row in (top, rule, *rows))


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def _mean(values: Sequence[float], style: str) -> str:
    return _number(geometric_mean(values) if values else None, style)


def _name(row: Row | None) -> str:
    return f"{PEERS[row.peer]}, {row.form}" if row else "-"


def summary(found: Sequence[Group]) -> str:
    headings = ["Suite and pass", ">Cases", ">shapejit's share of the roof", ">Fastest peer's",
                ">Speed over the fastest peer", ">Lowest", ">Cases slower",
                ">By over 5%"]  # fmt: skip
    rows = []
    for group in found:
        speedups, count = group.speedups(), len(group.cases)
        rows.append([
            group.name,
            str(count) if len(speedups) in (0, count) else f"{count} ({len(speedups)} compared)",
            _mean(group.shares(SHAPEJIT), ".1%"),
            _mean(group.shares(FASTEST), ".1%"),
            _mean(speedups, ".2f"),
            _number(min(speedups, default=None), ".2f"),
            str(sum(speedup < 1 for speedup in speedups)) if speedups else "-",
            str(sum(speedup < 1 / 1.05 for speedup in speedups)) if speedups else "-",
        ])  # fmt: skip
    return _table(headings, rows)


def _by_peer(found: Sequence[Group]) -> str:
    rows = [
        [
            group.name,
            PEERS[peer],
            str(sum(case.best(peer) is not None for case in group.cases)),
            str(sum(case.winner() == peer for case in group.cases)),
            _mean(group.shares(peer), ".1%"),
            _mean(group.speedups(peer), ".2f"),
        ]
        for group in found
        for peer in group.peers()
    ]
    headings = ["Suite and pass", "Peer", ">Cases it ran", ">Fastest peer in", ">Share of the roof",
                ">shapejit's speed over it"]  # fmt: skip
    return _table(headings, rows)


def _cases(cases: Iterable[Standing], peers: Sequence[str]) -> str:
    headings = ["Case", ">shapejit", ">Share of the roof", *(f">{PEERS[peer]}" for peer in peers),
                "Fastest peer", ">Speed over it"]  # fmt: skip
    rows = [
        [
            case.rows[0].label,
            _number(case.time_us(SHAPEJIT), ".1f"),
            _number(case.share(SHAPEJIT), ".0%"),
            *(_number(case.time_us(peer), ".1f") for peer in peers),
            _name(case.best(FASTEST)),
            _number(case.speedup(), ".2f"),
        ]
        for case in cases
    ]
    return _table(headings, rows)


def _runs(results: Results) -> str:
    rows = []
    for run in results.runs_in_use():
        counts = Counter(
            peer for case in results.cases.values()
            for peer in dict.fromkeys(row.peer for row in case.values() if row.run == run.run)
        )  # fmt: skip
        timed = ", ".join(f"{PEERS.get(peer, peer)} {count}" for peer, count in counts.items())
        software = ", ".join(f"{name} {version}" for name, version in run.software.items())
        rows.append([str(run.run), run.date, run.device, software or "-", timed])
    return _table(["Run", "Date", "GPU", "Peers' software", "Cases that come from it"], rows)


def _reasons(results: Results) -> str:
    cases: dict[tuple[str, str, str], list[str]] = {}
    for row in results.rows():
        if row.time_us is None:
            kind = re.sub(r"is off by .*", "is off", row.reason or "")
            cases.setdefault((PEERS.get(row.peer, row.peer), row.form, kind), []).append(row.label)
    rows = [[*key, str(len(labels)), labels[0]] for key, labels in sorted(cases.items())]
    return _table(["Peer", "Form", "Reason", ">Cases", "Such as"], rows)


def page(results: Results) -> str:
    found = groups(results)
    losses = [case for group in found for case in group.cases if (case.speedup() or 1) < 1]
    losses.sort(key=lambda case: case.speedup() or 1)
    sections = {
        "Runs": _runs(results),
        "Summary": summary(found),
        "By peer": _by_peer(found),
        "Where a peer is faster": _cases(losses, Group("", losses).peers())
        if losses
        else "Nowhere.",
        **{_text(group.name): _cases(group.cases, group.peers()) for group in found},
        "Not timed": _reasons(results),
    }
    if not any(group.peers() for group in found):
        del sections["By peer"], sections["Where a peer is faster"]
    if all(row.time_us for row in results.rows()):
        del sections["Not timed"]
    return (
        "# shapejit beside its peers\n\n"
        "Made by `python3 -m bench.peers` from the `.jsonl` file of the same name. Times are in\n"
        "microseconds, each peer's for its fastest form. Overall figures are geometric means.\n"
        + "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items())
    )
