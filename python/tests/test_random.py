import pytest

import machine
import random_problems


@pytest.mark.parametrize("seed", range(round(machine.EFFORT * (2000 if machine.ON_GPU else 60))))
def test_agrees_with_pytorch(kernels, seed):
    random_problems.check(seed)
