"""The results file, and the table and the chart that are made from it."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench.peers import chart, report, results
from bench.peers.__main__ import main
from bench.peers.cases import BenchmarkError
from bench.peers.results import Recorder, Row

A = Row(1, "dense", "a", "0", "forward", "shapejit", time_us=10, roof_us=9)
B = replace(A, label="b|<i>", time_us=40, roof_us=16)
ROWS = [
    A,
    replace(A, peer="eager", form="slow", time_us=90),
    replace(A, peer="eager", form="fast", time_us=80),
    replace(A, peer="cudnn", time_us=None, reason="it has no dilation"),
    B,
    replace(B, peer="eager", form="fast", time_us=64),
    replace(B, peer="compile", form="fused", time_us=20),
]


@pytest.fixture
def path(tmp_path: Path) -> Path:
    recorder = Recorder(tmp_path / "times.jsonl")
    recorder.begin("2026-01-01", "A <GPU>", {"PyTorch": "2"})
    recorder.add(*ROWS)
    return recorder.path


def test_rows_come_back_as_they_were_added(path: Path) -> None:
    assert results.read(path).rows() == ROWS
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert results.read(path).rows() == ROWS


def test_a_stopped_run_keeps_its_whole_rows(path: Path) -> None:
    path.write_text(path.read_text()[:-20])
    assert results.read(path).rows() == ROWS[:-1]
    Recorder(path).add(ROWS[-1])
    assert results.read(path).rows() == ROWS


def test_a_later_run_replaces_only_what_it_times(path: Path) -> None:
    recorder = Recorder(path)
    recorder.begin("2026-01-02", "A <GPU>", {})
    again = replace(A, run=recorder.run, form="another strategy", time_us=5)
    recorder.add(again)
    found = results.read(path)
    assert set(found.rows()) == {again, *ROWS[1:]}
    assert "| 2 | 2026-01-02 | A \\<GPU\\> | - | shapejit 1 |" in report.page(found)


def test_a_changed_case_loses_its_peers(path: Path) -> None:
    changed = replace(A, run=2, digest="1")
    Recorder(path).add(changed)
    assert results.read(path).rows() == [changed, *ROWS[4:]]


def test_another_gpu_is_refused(path: Path) -> None:
    with pytest.raises(BenchmarkError, match="name another file"):
        Recorder(path).begin("2026-01-02", "another", {})
    assert results.read(path).rows() == ROWS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "is no results file"),
        ('"form":"slow"', '"form":', ":4: a damaged line"),
        ('"time_us":90', '"time_us":"90"', ":4: a damaged line"),
        ('"time_us":90', '"time_us":0', "above 0"),
        ('"cudnn"', '"other"', "no peer 'other'"),
    ],
)
def test_a_damaged_file_is_named_and_kept(path: Path, old: str, new: str, message: str) -> None:
    text = path.read_text().replace(old, new)
    path.write_text(text)
    with pytest.raises(BenchmarkError, match=message):
        Recorder(path)
    assert path.read_text() == text


def test_the_table_takes_each_peers_fastest_form(path: Path) -> None:
    assert main(["-o", str(path)]) == 0
    page = path.with_suffix(".md").read_text()
    assert "| dense forward | 2 | 60.0% | 30.0% | 2.00 | 0.50 | 1 | 1 |" in page
    assert "| a | 10.0 | 90% | 80.0 | - | PyTorch eager, fast | 8.00 |" in page
    assert "| cuDNN |  | it has no dilation | 1 | a |" in page
    losses = page.split("## Where a peer is faster")[1].split("##")[0]
    assert "| b\\|\\<i\\> | 40.0 |" in losses
    assert "| a |" not in losses


def test_a_failure_of_shapejit_fails_the_command(path: Path) -> None:
    Recorder(path).add(replace(A, time_us=None, reason="y differs"))
    assert main(["-o", str(path)]) == 1
    assert "| dense forward | 2 (1 compared) |" in path.with_suffix(".md").read_text()


def test_the_bars_are_to_scale(path: Path) -> None:
    picture = ElementTree.fromstring(chart.draw(results.read(path)))
    widths = [float(bar.attrib["width"]) for bar in picture.findall("{*}rect")[1:]]
    shares = [0.6, 0.3, (9 / 80 * 16 / 64) ** 0.5, 0.8]
    assert widths == pytest.approx([chart.FULL_BAR * share for share in shares], abs=0.1)
    assert "80% (1 of 2)" in [text.text for text in picture.findall("{*}text")]


def test_the_published_table_and_chart_match_their_data() -> None:
    published = sorted(Path(__file__).parents[2].glob("results/*.jsonl"))
    assert published
    for data in published:
        found = results.read(data)
        assert data.with_suffix(".md").read_text(encoding="utf-8") == report.page(found)
        assert data.with_suffix(".svg").read_text(encoding="utf-8") == chart.draw(found)
