"""All that this package asks of PyTorch's CUDA state."""

import torch
from torch import Tensor


def holds(tensor: Tensor) -> bool:
    return tensor.is_cuda


def device_of(tensor: Tensor) -> int:
    return tensor.get_device()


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
