import enum

from . import _core


class Fault(enum.IntEnum):
    """What a launch found wrong in its device data. Later releases may add kinds."""

    NONE = 0
    COUNT = 1
    OFFSET = 2
    LENGTH = 3
    SEGMENT_ID = 4
    INDEX = 5
    COORDINATE = 6
    REPEATED_COORDINATE = 7
    CAPACITY = 8


class Status:
    """Reads a host copy of a launch's `status` array.

    `position` is the lowest at which `fault` was found. `needed` is the number of outputs when
    they did not fit.
    """

    def __init__(self, data: bytes) -> None:
        fault, self.position, self.needed, self.message = _core.read_status(
            memoryview(data).tobytes()
        )
        self.fault = Fault(fault)

    @property
    def ok(self) -> bool:
        return self.fault is Fault.NONE

    def __repr__(self) -> str:
        return f"<shapejit.Status: {self.message}>"
