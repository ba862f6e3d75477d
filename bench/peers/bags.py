"""The specialists in embedding bags, forward: FBGEMM from its wheel, and cuEmbed from a library."""

import ctypes
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .native import current_stream, pointer
from .workload import Form, Inputs, Launch, UnsupportedError


def fbgemm_tables(tables: Sequence[Tensor], experimental: bool, **options: Any) -> Any:
    """Copies of them, with no bounds check, and with row-wise Adagrad in their backward pass."""
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

    places = fbgemm.EmbeddingLocation.DEVICE, fbgemm.ComputeDevice.CUDA
    if not tables[0].is_cuda:
        places = fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
    precision = fbgemm.SparseType.from_dtype(tables[0].dtype)
    module = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(*table.shape, *places) for table in tables],
        weights_precision=precision,
        output_dtype=precision,
        optimizer=fbgemm.OptimType.EXACT_ROWWISE_ADAGRAD,
        bounds_check_mode=fbgemm.BoundsCheckMode.NONE,
        use_experimental_tbe=experimental,
        **options,
    )
    for copy, table in zip(module.split_embedding_weights(), tables, strict=True):
        copy.copy_(table.detach())
    return module


def _bind_fbgemm(is_mean: bool, experimental: bool, inputs: Inputs) -> Launch:
    from fbgemm_gpu.split_table_batched_embeddings_ops_common import PoolingMode

    mode = PoolingMode.MEAN if is_mean else PoolingMode.SUM
    module = fbgemm_tables([inputs.x], experimental, pooling_mode=mode)
    weights = None if inputs.weights is None else inputs.weights.float()
    launch = torch.no_grad()(lambda: (module(inputs.indices, inputs.offsets, weights),))
    launch()  # A module's first call waits for the GPU, which a graph could not hold.
    return launch


def _bind_cuembed(function: Any, is_mean: bool, length: int, inputs: Inputs) -> Launch:
    """With a `length`, it reads no offsets."""
    x, offsets = inputs.x, inputs.offsets
    assert offsets is not None
    y = x.new_empty(len(offsets) - 1, x.shape[1])
    tensors = x, inputs.indices, None if length else offsets, inputs.weights, y

    def launch() -> tuple[Tensor, ...]:
        pointers = (None if each is None else pointer(each) for each in tensors)
        function(*pointers, x.itemsize, x.shape[1], len(y), length, is_mean, current_stream())
        return (y,)

    return launch


def forms(peer: str, reduce: str, inputs: Inputs) -> list[Form]:
    x, offsets, is_mean = inputs.x, inputs.offsets, reduce == "mean"
    if inputs.indices is None or offsets is None or reduce not in ("sum", "mean"):
        raise UnsupportedError("it sums or averages gathered rows")
    if inputs.dy is not None:
        raise UnsupportedError("it is timed forward only")
    if x.dtype not in (torch.float16, torch.float32) or x.shape[1] % 4 or x.shape[1] > 2048:
        raise UnsupportedError("it is timed on f16 and f32 rows of up to 2,048, in fours")
    if peer == "fbgemm":
        kernels = {"default": False, "experimental": True}
        return [Form(name, partial(_bind_fbgemm, is_mean, each)) for name, each in kernels.items()]
    if "CUEMBED_LIBRARY" not in os.environ:
        raise UnsupportedError("CUEMBED_LIBRARY is not set")
    bind = partial(_bind_cuembed, ctypes.CDLL(os.environ["CUEMBED_LIBRARY"]).forward, is_mean)
    least, most = map(int, offsets.diff().aminmax())
    fixed = [Form("fixed length", partial(bind, most))] if 0 < least == most < 4096 else []
    return [*fixed, Form("offsets", partial(bind, 0))]
