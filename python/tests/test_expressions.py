"""Expressions against PyTorch in f64. One text serves as CUDA C++ and as Python."""

import random

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import shapejit
from machine import DEVICE, EFFORT
from shapejit.torch._dense_ops import Pooling
from shapejit.torch._fused_ops import NAMES, Fused, fused_pool, reads_pooled

pytestmark = pytest.mark.usefixtures("kernels")

PLAIN = ["abs", "ceil", "cos", "erf", "expm1", "floor", "relu", "sigmoid", "sin", "tanh"]
FUNCTIONS = {
    name: getattr(torch, name)
    for name in [*PLAIN, "exp", "log", "log1p", "sqrt", "rsqrt", "maximum", "minimum"]
}
FUNCTIONS |= {"max": torch.maximum, "min": torch.minimum, "pow": torch.pow, "clamp": torch.clamp}
FUNCTIONS |= {"cbrt": lambda a: a ** (1 / 3), "fma": lambda a, b, c: a * b + c}
FORMS = [f"{name}({{}})" for name in PLAIN]
FORMS += [f"{name}(abs({{}}) + 0.5)" for name in ("log", "log1p", "sqrt", "rsqrt", "cbrt")]
FORMS += ["exp(-abs({}))", "({} + {})", "({} - {})", "({} * {})", "({} / (abs({}) + 1))"]
FORMS += ["max({}, {})", "min({}, {})", "clamp({}, -1, 0.5)", "fma({}, {}, {})"]
FORMS += ["pow({}, 2)", "pow({}, 3)", "pow(abs({}) + 1, tanh({}))", "({} * ({} > {}))"]
FORMS += ["({} * (1 / 3))", "maximum({}, ceil({}))", "minimum({}, {})"]
PERS = {"scalar": (1,), "channel": (4,), "plane": (2, 4), "input": (2, 4, 5, 6)}


def expression(draw, forms, names):
    """A sum of those forms, each of names or of one more form."""

    def part(form, depth):
        inner = [
            part(draw.choice(FORMS), 1)
            if depth == 0 and draw.random() < 0.3
            else draw.choice(names)
            for _ in range(form.count("{}"))
        ]
        return form.format(*inner)

    return " + ".join([names[0], *(part(form, 0) for form in forms)])


def halves(*shape):
    return (torch.randint(-3, 4, shape, device=DEVICE).double() / 2).requires_grad_()


@pytest.mark.parametrize("seed", range(round(4 * EFFORT)))
def test_random_expressions(seed):
    draw, op = random.Random(seed), ("max_pool", "avg_pool")[seed % 2]
    forms = FORMS[seed % 4 :: 4]
    texts = [
        expression(draw, forms[::2], ["x", *NAMES]),
        expression(draw, forms[1::2], ["y", "x", "before", *NAMES]),
    ]
    x, operands = halves(*PERS["input"]), [halves(*shape) for shape in PERS.values()]
    layout = draw.choice(["channels_first", "channels_last"])
    pooling = Pooling(op, (3, 3), (1, 1), (1, 1), (1, 1), layout=layout, shape=tuple(x.shape))
    pers = ",".join(PERS)
    keeps = seed % 2 == 0 and reads_pooled(pooling.op, *texts, pers)
    ours = fused_pool(Fused(*pooling, *texts, pers, keeps), x, *operands)

    spread = [each if each.dim() == 4 else each[..., None, None] for each in operands]
    names = {"x": x} | {name: each.expand_as(x) for name, each in zip(NAMES, spread, strict=True)}
    names["before"] = eval(texts[0], FUNCTIONS, names)
    names["y"] = getattr(functional, f"{op}2d")(names["before"].cpu(), 3, 1, 1).to(DEVICE)
    theirs = eval(texts[1], FUNCTIONS, names)
    dy, leaves = torch.randn_like(x), [x, *operands]
    gradients = [torch.autograd.grad(y, leaves, dy, materialize_grads=True) for y in (ours, theirs)]
    assert_close((ours, gradients[0]), (theirs, gradients[1]), msg=lambda text: f"{texts}\n{text}")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_ties_nan_and_padding_are_those_of_eager_code(dtype):
    x = torch.randn(2, 4, 9, 9, device=DEVICE).to(dtype)
    x[0, 0, 4, 4], x[1, 1] = torch.nan, -8
    scale = torch.full((4,), 2.0**-6, device=DEVICE)
    pooling = Pooling("max_pool", (3, 3), (2, 2), (1, 1), (1, 1), shape=tuple(x.shape))
    fused = Fused(*pooling, "max(x * a + 1, 0) - 4", "", "channel", False)
    x.requires_grad_()
    ours = fused_pool(fused, x, scale, None, None, None)
    theirs = functional.max_pool2d(((x.float() * 2.0**-6 + 1).relu() - 4).to(dtype), 3, 2, 1)
    gradients = [torch.autograd.grad(y.sum(), x) for y in (ours, theirs)]
    assert_close((ours, gradients[0]), (theirs, gradients[1]), rtol=0, atol=0, equal_nan=True)


def test_a_problem_lists_its_operands():
    fields = {"shape": (2, 4, 6), "kernel": 2, "dtype": "f16", "before": "x * scale"}
    problem = shapejit.Problem("avg_pool", **fields, operands={"scale": "plane"}, pass_="backward")
    specs = problem.tensors()
    assert specs["dscale"] == shapejit.TensorSpec("output", "float32", (2, 4), (4, 1))
    assert specs["scale"].role == "input"
    with pytest.raises(shapejit.InputError, match="one of scalar, channel") as error:
        shapejit.Problem("avg_pool", **fields, operands={"scale": "row"})
    assert error.value.field == "operands"
