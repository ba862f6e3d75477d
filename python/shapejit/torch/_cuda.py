"""All that this package asks of PyTorch's CUDA state."""

import torch
from torch import Tensor

_empty_on_current_device = torch._C._dynamo.guards._empty_strided_cuda


def holds(tensor: Tensor) -> bool:
    return tensor.is_cuda


def device_of(tensor: Tensor) -> int:
    return tensor.get_device()


def empty(
    device: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype
) -> Tensor:
    if device == torch._C._cuda_getDevice():
        # What Inductor's code calls. It takes 1.5 us where torch.empty_strided takes 2.9.
        return _empty_on_current_device(shape, strides, dtype)
    return torch.empty_strided(shape, strides, dtype=dtype, device=torch.device("cuda", device))


def stream(device: int) -> int:
    # torch.cuda.current_stream costs more than the launch does.
    return torch._C._cuda_getCurrentRawStream(device)


def is_capturing() -> bool:
    return torch.cuda.is_current_stream_capturing()


def synchronize(device: int) -> None:
    torch.cuda.synchronize(device)


def shared_zeros(size: int) -> Tensor:
    """Bytes that kernels can write and the host can read, at one address."""
    return torch.zeros(size, dtype=torch.uint8, device="cpu", pin_memory=True)
