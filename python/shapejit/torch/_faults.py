"""Turns the faults that kernels find in indices into exceptions, without waiting for the GPU."""

import atexit
import ctypes

from .. import _core
from .._errors import InputError
from .._status import Status
from . import _cuda


class DeviceStatus:
    """The status of all launches on one GPU. It is in host memory, so a look at it is free."""

    def __init__(self, device: int) -> None:
        self._device = device
        self._memory = _cuda.shared_zeros(_core.status_bytes)
        self.address = self._memory.data_ptr()
        self._bytes = (ctypes.c_char * _core.status_bytes).from_address(self.address)
        self._clean = self._bytes.raw
        atexit.register(self.raise_if_set)

    def raise_if_set(self, subject: str = "an earlier call of shapejit.torch") -> None:
        if self._bytes.raw == self._clean or _cuda.is_capturing():
            return
        _cuda.synchronize(self._device)  # A kernel may be about to find a lower position.
        status = Status(self._bytes.raw)
        self._bytes.raw = self._clean
        if not status.ok:
            raise InputError(f"{subject}: {status.message}")


_statuses: dict[int, DeviceStatus] = {}


def status_of(device: int) -> DeviceStatus:
    return _statuses.get(device) or _statuses.setdefault(device, DeviceStatus(device))


def check_faults() -> None:
    """Waits for the GPUs, and raises InputError if a call met a bad index, offset or coordinate.

    Such an entry is skipped. Without this check, the error comes from a later call.
    """
    for device, status in list(_statuses.items()):
        _cuda.synchronize(device)
        status.raise_if_set()
