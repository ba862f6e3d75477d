"""Shape-specialized CUDA pooling and segment reductions, on any DLPack array.

For PyTorch, import `shapejit.torch`.
"""

from ._core import version as _version
from ._engine import Engine, Plan
from ._errors import Error, ErrorCode, InputError
from ._problem import Problem, TensorSpec
from ._status import Fault, Status

__version__: str = _version

__all__ = [
    "Engine",
    "Error",
    "ErrorCode",
    "Fault",
    "InputError",
    "Plan",
    "Problem",
    "Status",
    "TensorSpec",
]
