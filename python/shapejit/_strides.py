from collections.abc import Sequence

Extents = tuple[int, ...]


def dense_strides(shape: Sequence[int], innermost: int = -1) -> Extents:
    """Row-major strides, except that the axis `innermost` varies fastest."""
    strides = [1] * len(shape)
    stride = max(shape[innermost], 1) if shape else 1
    for axis in reversed(range(len(shape))):
        if axis != innermost % len(shape):
            strides[axis] = stride
            stride *= max(shape[axis], 1)
    return tuple(strides)


def same_places(shape: Sequence[int], left: Sequence[int], right: Sequence[int]) -> bool:
    """Whether two lists of strides put every element in the same place."""
    return (
        left == right
        or 0 in shape
        or all(extent == 1 or a == b for extent, a, b in zip(shape, left, right, strict=True))
    )
