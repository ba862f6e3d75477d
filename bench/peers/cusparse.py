"""A segment sum as the product of a CSR matrix and x, and its gradient as that of the transpose."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from .native import Library, one_and_zero
from .workload import Form, Inputs, Launch

DATA_TYPES = {torch.float32: 0, torch.float64: 1, torch.float16: 2, torch.bfloat16: 14}
ALGORITHMS = {"SpMM": {"CSR_ALG2": 6, "CSR_ALG3": 12}, "SpMV": {"CSR_ALG1": 2, "CSR_ALG2": 3}}
INDEX_32, BASE_ZERO, ROW_MAJOR = 2, 0, 2
Step = Callable[[], None]


@dataclass(frozen=True)
class Matrix:
    offsets: Tensor
    columns: Tensor
    values: Tensor
    column_count: int

    @property
    def sizes(self) -> tuple[int, int, int]:
        return len(self.offsets) - 1, self.column_count, len(self.values)


@cache
def _library() -> Library:
    return Library("cusparse", 12)


def _workspace(like: Tensor, function: str, *arguments: Any) -> Tensor:
    size = ctypes.c_size_t()
    _library().launch(f"{function}_bufferSize", *arguments, ctypes.byref(size))
    return like.new_empty(max(size.value, 1), dtype=torch.uint8)


def transposition(matrix: Matrix) -> tuple[Matrix, Step]:
    """By PyTorch's sort: a gradient through cusparseCsr2cscEx2 faulted on a large random graph."""
    rows = torch.repeat_interleave(matrix.offsets.diff())
    every_column = torch.arange(matrix.column_count + 1, dtype=torch.int32, device=rows.device)
    offsets, columns, values = map(torch.empty_like, (every_column, rows, matrix.values))

    def step() -> None:
        ordered, order = matrix.columns.sort(stable=True)
        torch.searchsorted(ordered, every_column, out_int32=True, out=offsets)
        torch.index_select(rows, 0, order, out=columns)
        torch.index_select(matrix.values, 0, order, out=values)

    step()
    return Matrix(offsets, columns, values, matrix.sizes[0]), step


def _product(
    function: str, algorithm: int, matrix: Matrix, x: Tensor, transpose: bool, reused: bool
) -> tuple[Tensor, Step]:
    library, kind = _library(), DATA_TYPES[x.dtype]
    y = x.new_empty(matrix.sizes[transpose], x.shape[1])
    parts = matrix.offsets, matrix.columns, matrix.values, INDEX_32, INDEX_32, BASE_ZERO, kind
    sparse = library.descriptor(
        "CreateCsr", "DestroySpMat", *map(ctypes.c_int64, matrix.sizes), *parts
    )

    def dense(tensor: Tensor) -> Any:
        rows, width = map(ctypes.c_int64, tensor.shape)
        if function == "SpMV":
            return library.descriptor("CreateDnVec", "DestroyDnVec", rows, tensor, kind)
        layout = rows, width, width, tensor, kind, ROW_MAJOR
        return library.descriptor("CreateDnMat", "DestroyDnMat", *layout)

    one, zero = one_and_zero(x.dtype)
    operations = [int(transpose)] if function == "SpMV" else [int(transpose), 0]
    sum_type = DATA_TYPES[torch.promote_types(x.dtype, torch.float32)]
    arguments = (*operations, one, sparse, dense(x), zero, dense(y), sum_type, algorithm)
    workspace = _workspace(x, function, *arguments)
    if reused:
        library.launch(f"{function}_preprocess", *arguments, workspace)

    # Descriptors do not keep their tensors alive, so the step does.
    def step(_: object = (matrix, x, y)) -> None:
        library.launch(function, *arguments, workspace)

    return y, step


def forms(matrix_of: Callable[[Inputs], Matrix], like: Inputs, reused: bool) -> list[Form]:
    """A matrix that is `reused` is transposed and preprocessed beforehand."""
    function = "SpMV" if like.x.shape[1] == 1 else "SpMM"

    def bind(algorithm: int, sort: bool, inputs: Inputs) -> Launch:
        matrix, dy = matrix_of(inputs), inputs.dy
        y, forward = _product(function, algorithm, matrix, inputs.x, False, reused)
        steps, outputs = [forward], [y]
        if dy is not None:
            if sort:
                matrix, transpose = transposition(matrix)
                steps += [] if reused else [transpose]
            dx, backward = _product(function, algorithm, matrix, dy, not sort, reused)
            steps.append(backward)
            outputs.append(dx)

        def launch() -> tuple[Tensor, ...]:
            for step in steps:
                step()
            return tuple(outputs)

        return launch

    algorithms = ALGORITHMS[function]
    found = [
        Form(f"{function} {name}", partial(bind, algorithm, True))
        for name, algorithm in algorithms.items()
    ]
    if like.dy is not None:
        name, algorithm = next(iter(algorithms.items()))  # The other cannot transpose.
        found.append(Form(f"{function} {name}, transposing", partial(bind, algorithm, False)))
    return found
