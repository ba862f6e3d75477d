"""PyTorch's `embedding_bag` and `segment_reduce`.

A call that these kernels do not cover goes to PyTorch, which also words the refusal of a
malformed one.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from . import _segment_ops
from ._operator import is_ours, needs_gradient
from ._segment_ops import Reduction

_REDUCTIONS = {
    "sum": "sum",
    "mean": "mean",
    "max": "max",
    "min": "min",
    "amax": "max",
    "amin": "min",
}


def _is_list(tensor: Tensor | None, dimensions: int = 1) -> bool:
    return (
        isinstance(tensor, Tensor)
        and not tensor.is_nested
        and tensor.dim() == dimensions
        and tensor.dtype in (torch.int32, torch.int64)
    )


def _is_table(weight: Tensor, padding_idx: int | None) -> bool:
    return (
        is_ours(weight)
        and weight.dim() == 2
        and weight.shape[1] > 0
        and (padding_idx is None or -weight.shape[0] <= padding_idx < weight.shape[0])
    )


def _all_offsets(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> Tensor:
    """Where each bag begins, and then where the last one ends."""
    if offsets is None:
        end, step = input.numel() + 1, input.shape[1]
        return torch.arange(0, end, step, dtype=input.dtype, device=input.device)
    offsets = offsets.to(torch.promote_types(offsets.dtype, input.dtype))
    last = [] if include_last_offset else [offsets.new_full((1,), input.numel())]
    # On a GPU, PyTorch starts the first bag at 0 whatever its offset says.
    return torch.cat((torch.zeros_like(offsets[:1]), offsets[1:], *last))


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """`torch.nn.functional.embedding_bag`, on shapejit's kernels for CUDA tensors."""
    weights = per_sample_weights
    if not (
        _is_table(weight, padding_idx)
        and (_is_list(input, 2) if offsets is None else _is_list(input) and _is_list(offsets))
        and mode in (("sum", "mean") if sparse else ("sum", "mean", "max"))
        and (weights is None or (mode == "sum" and weights.shape == input.shape))
        and not scale_grad_by_freq
        and not (sparse and torch.compiler.is_compiling())
    ):
        return functional.embedding_bag(
            input,
            weight,
            offsets,
            max_norm,
            norm_type,
            scale_grad_by_freq,
            mode,
            sparse,
            weights,
            include_last_offset,
            padding_idx,
        )

    if max_norm is not None:
        torch.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    bounds = _all_offsets(input, offsets, include_last_offset)
    # The weights' gradient comes with the table's, and a frozen table's may as well be small.
    frozen = weights is not None and needs_gradient(weights) and not weight.requires_grad
    reduction = Reduction(
        mode,
        padding_index=None if padding_idx is None else padding_idx % weight.shape[0],
        gradient="sparse" if sparse or frozen else "dense",
        argmax="entry" if mode == "max" and needs_gradient(weight) else "none",
    )
    indices = input.flatten().to(bounds.dtype)
    weights = None if weights is None else weights.flatten()
    return _segment_ops.reduce(weight, bounds, indices, weights, False, *reduction)[0]


def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """`torch.segment_reduce`, on shapejit's kernels for CUDA tensors."""
    bounds = lengths if offsets is None else offsets
    if not (
        bounds is not None
        and _is_list(bounds)
        and is_ours(data)
        and data.dim() > 0
        and math.prod(data.shape[1:]) > 0
        and axis in (0, -data.dim())
        and reduce in _REDUCTIONS
        and indices is None
        and initial is None
    ):
        return torch.segment_reduce(
            data,
            reduce,
            lengths=lengths,
            indices=indices,
            offsets=offsets,
            axis=axis,
            unsafe=unsafe,
            initial=initial,
        )

    form = "lengths" if offsets is None else "offsets"
    reduction = Reduction(_REDUCTIONS[reduce], form, empty="identity", ties="split")
    rows = data.reshape(data.shape[0], math.prod(data.shape[1:]))
    wait = form == "lengths" and not unsafe
    y: Tensor = _segment_ops.reduce(rows, bounds, None, None, wait, *reduction)[0]
    return y.view(y.shape[0], *data.shape[1:])
