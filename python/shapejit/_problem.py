from __future__ import annotations

import json
import math
import numbers
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _core
from ._errors import ErrorCode, InputError, bad_argument, without_place
from ._strides import dense_strides

Sizes = Mapping[str, int | Sequence[int]]

_DTYPE_FAMILIES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}
_EXTENT_NAMES = ("batch", "channels", "extent0", "extent1", "extent2")


@dataclass(frozen=True, slots=True)
class TensorSpec:
    """What one array of a launch must be.

    An `update` is read and written. An `opaque` array is dense bytes that are no result, such as
    a workspace, and may be longer than `shape`. A `status` starts as zeros.
    """

    role: Literal["input", "output", "update", "opaque", "status"]
    dtype: str
    """As NumPy names it, or "bfloat16"."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""


class Problem:
    """One op in one pass, as an immutable value. Making one validates it, and needs no GPU.

    The fields are a manifest's: `Problem("max_pool", shape=x.shape, dtype=x.dtype, kernel=3)`.
    Those that Python reserves take an underscore: `pass_` and `global_`.
    """

    __slots__ = ("_fields", "_json", "_native")

    def __init__(self, op: str, **fields: object) -> None:
        entry = {name.removesuffix("_"): _plain(name, value) for name, value in fields.items()}
        try:
            self._read(json.dumps({"op": op, **entry}))
        except InputError as error:
            raise without_place(error) from None

    @staticmethod
    def from_json(text: str) -> Problem:
        """Reads one manifest entry of a single pass."""
        problem = object.__new__(Problem)
        problem._read(text)
        return problem

    def to_json(self) -> str:
        """The manifest entry, with defaults left out."""
        return self._json

    def tensors(self, sizes: Sizes | None = None) -> dict[str, TensorSpec]:
        """The arrays that a launch with these sizes takes, by name."""
        counts = self._counts(sizes)
        specs = self._specs(counts)
        if self._fields.get("pass") == "backward" and self._fields.get("gather"):
            transpose = Problem.from_json(json.dumps({**self._fields, "pass": "transpose"}))
            specs["transposed"] = transpose._specs(counts)["transposed"]
        return specs

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Problem) and self._json == other._json

    def __hash__(self) -> int:
        return hash(self._json)

    def __repr__(self) -> str:
        return f"Problem.from_json({self._json!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem.from_json, (self._json,)

    def _read(self, text: str) -> None:
        self._native = _core.Problem.from_json(text)
        self._json = self._native.to_json()
        self._fields: dict[str, Any] = json.loads(self._json)

    def _specs(self, counts: dict[str, int]) -> dict[str, TensorSpec]:
        specs = {
            name: TensorSpec(role, _dtype_name(dtype), shape, strides or dense_strides(shape))
            for name, role, dtype, shape, strides in self._native.tensors(counts)
        }
        if "coordinates" in specs:  # The registry leaves out inputs that are optional.
            specs["count"] = TensorSpec("input", "int32", (1,), (1,))
        return specs

    def _size_names(self) -> tuple[str, ...]:
        if "shape" in self._fields:
            return ("shape",)
        if self._fields["op"] == "segment_reduce":
            return ("rows", "entries", "segments")
        if "spconv" in self._fields:
            return ("sites", "outputs", "taps", "columns")
        return ("sites", "batches", "outputs") if "grid" in self._fields else ()

    def _counts(self, sizes: Sizes | None) -> dict[str, int]:
        """The sizes as the library names them, with defaults filled in."""
        op, names = self._fields["op"], self._size_names()
        given: dict[str, Any] = dict(sizes or {})
        for name in given:
            if name not in names:
                raise bad_argument(op, "sizes", f"has {name!r}; it takes {', '.join(names)}")
        if "shape" in names:
            rank = len(self._fields["shape"])
            shape = given.get("shape", self._fields["shape"])
            if len(shape) != rank:
                raise bad_argument(op, "shape", f"has {len(shape)} extents; the problem has {rank}")
            return {_EXTENT_NAMES[axis]: _count(op, "shape", shape[axis]) for axis in range(rank)}

        counts = {name: _count(op, name, value) for name, value in given.items()}
        gathers = self._fields.get("gather") or self._fields.get("pass") == "transpose"
        if "rows" in names and not gathers:
            counts.setdefault("rows", 0)
        if counts.keys() == {"sites", "batches"}:
            counts["outputs"] = self._native.most_outputs(counts["sites"], counts["batches"])
        for name in names:
            if name not in counts:
                raise bad_argument(op, "sizes", f"lacks {name!r}; it takes {', '.join(names)}")
        return counts


def _count(op: str, name: str, value: Any) -> int:
    count = operator.index(value)
    if count.bit_length() > 63:
        raise bad_argument(op, name, f"has {count}, which does not fit 64 bits")
    return count


def _dtype_name(short: str) -> str:
    family = short.rstrip("0123456789")
    return _DTYPE_FAMILIES[family] + short.removeprefix(family)


def _plain(name: str, value: object, depth: int = 0) -> object:
    """A field's value as JSON holds it."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if name.endswith("dtype"):
        return str(getattr(value, "__name__", value)).removeprefix("torch.")
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(float(value))
    if hasattr(value, "tolist"):
        return _plain(name, value.tolist(), depth)
    if isinstance(value, Iterable) and not isinstance(value, Mapping | bytes | set) and depth < 2:
        return [_plain(name, item, depth + 1) for item in value]
    message = f"{name} holds a {type(value).__name__}, which is no value of a field"
    raise InputError(message, ErrorCode.INVALID_PROBLEM, name)
