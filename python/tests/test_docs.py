import re
from pathlib import Path

import pytest

import machine

PAGE = Path(__file__).parents[2] / "docs/python.md"


@pytest.mark.parametrize(
    "example",
    re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S),
    ids=lambda text: text.splitlines()[-1][:40],
)
def test_an_example_runs(kernels, example):
    if "cupy" in example:
        if not machine.ON_GPU:
            pytest.skip("needs a GPU")
        pytest.importorskip("cupy")
    exec(example.replace('"cuda"', repr(machine.DEVICE)), {})
