"""spconv's pooling and its rulebooks, from its wheel.

Its rulebook is two tables with a row for each tap: the site of each output, and the output of each
site, or -1.
"""

from functools import partial

import torch
from torch import Tensor

from .window import Axes, Window
from .workload import Form, Formula, Inputs, Launch


def pooling(reduce: str, sites: Tensor, outputs: Tensor) -> Formula:
    def pool(x: Tensor, sites: Tensor, outputs: Tensor) -> Tensor:
        from spconv.pytorch import functional

        arguments = x, sites, outputs, sites.shape[1]
        if reduce == "max":
            return functional.indice_maxpool_implicit_gemm(*arguments)
        return functional.indice_avgpool_implicit_gemm(*arguments, x.requires_grad)

    return Formula("implicit_gemm", pool, lambda _: (sites.clone(), outputs.clone()))


def rulebooks(window: Window, grid: Axes, batches: int, submanifold: bool) -> list[Form]:
    """Without the sort of its masks, which only its convolutions read."""

    def bind(direct_table: bool, inputs: Inputs) -> Launch:
        from spconv.pytorch import ConvAlgo, ops

        axes = window.kernel, window.stride, window.padding, window.dilation, [0] * len(grid)
        given = inputs.x, batches, list(grid), ConvAlgo.MaskImplicitGemm, *map(list, axes)
        options = {"subm": submanifold, "direct_table": direct_table, "do_sort": False}
        return lambda: ops.get_indice_pairs_implicit_gemm(*given, **options)[:3:2]

    ways = {"unique": False} if submanifold else {"unique": False, "hash table": True}
    return [Form(name, partial(bind, direct), not submanifold) for name, direct in ways.items()]


def lists_of(sites: Tensor) -> tuple[Tensor, Tensor]:
    """From its first table, each output's count of sites, and those sites."""
    return (sites >= 0).sum(0), sites.T[sites.T >= 0]


def sites_of(outputs: Tensor, count: int) -> Tensor:
    """Its first table, from its second."""
    taps, sites = (outputs >= 0).nonzero(as_tuple=True)
    table = outputs.new_full((len(outputs), count), -1)
    table[taps, outputs[taps, sites]] = sites.to(torch.int32)
    return table
