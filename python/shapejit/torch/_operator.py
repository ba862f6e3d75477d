"""Custom ops, and the way past the dispatcher for calls that do not need it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from .. import _core
from . import _cuda, _private
from ._exit import backward_devices
from ._launch import Extents, Run, framework, is_watched, remember

Tensors = tuple[Tensor | None, ...]

_SCHEMA_TYPES: dict[Any, str] = {
    str: "str",
    bool: "bool",
    float: "float",
    float | None: "float?",
    int: "SymInt",
    int | None: "SymInt?",
    Extents: "SymInt[]",
    torch.dtype: "ScalarType",
}

_library = torch.library.Library("shapejit", "DEF")


def needs_gradient(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.requires_grad and torch.is_grad_enabled()


def absent(like: Tensor) -> Tensor:
    """Stands for a result that a call does not have, since an op's results are all tensors."""
    return like.new_empty(0, dtype=torch.uint8)


def _would_lose_derivative(tensor: Tensor | None) -> bool:
    """PyTorch lets a custom op drop a tangent in silence, and cannot transform its gradient."""
    if tensor is None or not tensor.is_floating_point():
        return False
    if _private.in_functorch():
        return _private.in_forward_mode() or needs_gradient(tensor)
    return _private.in_forward_mode() and forward_ad.unpack_dual(tensor).tangent is not None


class Operator:
    """The custom op `torch.ops.shapejit.<name>`. It takes tensors, then sizes, then options.

    Tensors and sizes are its operands; `options` is a NamedTuple.

    - `prepare(options, *tensors)` gives the launch for all tensors of the same form, whose first
      may differ in the extents before `first_axis`.
    - `fake(options, *operands)` gives results with no values.
    - `save(options, operands, results)` gives the tensors that `gradient` reads.
    - `gradient(ctx, needs, *gradients)` gives those of the leading tensors, where `needs` says
      which are wanted. It finds `options` and `sizes` in `ctx`.
    """

    def __init__(
        self,
        name: str,
        tensors: str,
        sizes: str,
        options: Any,
        prepare: Callable[..., Run],
        fake: Callable[..., tuple[Tensor | None, ...]],
        save: Callable[..., Tensors] = lambda *_: (),
        gradient: Callable[..., Tensors] = lambda *_: (),
        results: int = 2,
        first_axis: int = 1,
        tags: tuple[torch.Tag, ...] = (),
    ) -> None:
        self._name, self._prepare, self._first_axis = name, prepare, first_axis
        self._tensors = count = tensors.count("Tensor")
        self._runs: dict[Any, Run] = {}
        self._bound = _core.Memo(framework, first_axis)
        operand_count = count + sizes.count("SymInt")

        def options_in(arguments: tuple[Any, ...]) -> Any:
            values = arguments[operand_count:]  # The dispatcher has made lists of the tuples.
            return options._make([tuple(v) if isinstance(v, list) else v for v in values])

        def filled(made: Tensors, like: Tensor) -> tuple[Tensor, ...]:
            padded = (*made, *[None] * results)[:results]
            return tuple([absent(like) if each is None else each for each in padded])

        def run_op(*arguments: Any) -> tuple[Tensor, ...]:
            if not _cuda.holds(arguments[0]):
                raise NotImplementedError(f"shapejit::{name} takes CUDA tensors")
            plain = tuple(t if t is None else t.as_subclass(Tensor) for t in arguments[:count])
            run = self._run_for(options_in(arguments), plain)
            return filled(run.run(*plain, *arguments[count:operand_count]), plain[0])

        def shortcut(recorded: Any, keys: Any, *arguments: Any) -> Any:
            """Compiled code needs no second trip through the dispatcher."""
            tensors = arguments[:count]
            is_plain = not (torch.is_grad_enabled() or is_watched()) and _cuda.holds(tensors[0])
            if not (is_plain and framework.form(first_axis, tensors)):
                return recorded.call_boxed(keys, *arguments)
            run = self._run_for(options_in(arguments), tensors)
            return filled(run.run(*arguments[:operand_count]), tensors[0])

        def fake_op(*arguments: Any) -> tuple[Tensor, ...]:
            return filled(fake(options_in(arguments), *arguments[:operand_count]), arguments[0])

        def record_op(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
            ctx.options, ctx.sizes, ctx.ahead = options_in(inputs), inputs[count:operand_count], 0
            ctx.set_materialize_grads(False)
            ctx.save_for_backward(*save(ctx.options, inputs[:operand_count], output))

        def forward(ctx: Any, state: tuple[Any, ...], *operands: Any) -> Any:
            run, chosen, whole = state
            made = run(*operands)
            ctx.options, ctx.sizes, ctx.ahead = chosen, operands[count:], 1
            if saved := save(chosen, operands, made):
                ctx.save_for_backward(*saved)
            if whole:
                ctx.set_materialize_grads(False)
                return made
            return made[0]

        def backward(ctx: Any, *gradients: Tensor | None) -> Tensors:
            needs, found = ctx.needs_input_grad, [None] * ctx.ahead
            if devices := [each.device for each in gradients if each is not None]:
                backward_devices.update(devices)
                found += gradient(ctx, needs[ctx.ahead :], *gradients)
            return *found, *[None] * (len(needs) - len(found))

        # PyTorch gives some names, such as layout and dtype, a meaning of its own.
        fields = [f"{_SCHEMA_TYPES[kind]} _{key}" for key, kind in options.__annotations__.items()]
        parameters = ", ".join(part for part in (tensors, sizes, *fields) if part)
        # Given any layout, Inductor passes the very tensor that later ops read. A copy made for
        # this op would be rounded to its type while theirs was not, and no maximum would equal it.
        tags = *tags, torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout
        schema = f"{name}({parameters}) -> ({', '.join(['Tensor'] * results)})"
        _library.define(schema, tags=tags)
        _library.impl(name, run_op, "CompositeExplicitAutograd")
        self.op = getattr(torch.ops.shapejit, name).default
        torch.library.register_fake(self.op, fake_op, lib=_library)
        torch.library.register_autograd(self.op, backward, setup_context=record_op, lib=_library)
        for key in "AutogradCPU", "AutogradCUDA":
            kernel = functools.partial(shortcut, torch.library.get_kernel(self.op, key))
            _library.impl(name, kernel, key, with_keyset=True)
        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function = type(f"shapejit_{name}", (torch.autograd.Function,), methods)
        # Function.apply adds only checks for torch.func, which a plain call has passed.
        self._apply = super(torch.autograd.Function, function).apply  # type: ignore[misc]

    def _run_for(self, options: Any, tensors: Tensors) -> Run:
        key = options, framework.form(self._first_axis, tensors)
        return self._runs.get(key) or remember(self._runs, key, self._prepare(options, *tensors))

    def bind(self, options: Any, tensors: Tensors, whole: bool = False) -> Callable[..., Any]:
        """The cheapest function from operands like these to the first result, or the `whole` lot.

        Plain calls skip the dispatcher, where a Python op costs several times what a launch does.
        """
        if is_dynamo_compiling():
            return functools.partial(self._dispatch, options, whole)
        if bound := self._bound.find(tensors, (options, whole)):
            return bound
        if not framework.form(self._first_axis, tensors) or is_watched():
            return functools.partial(self._dispatch, options, whole)
        run = self._run_for(options, tensors)
        bound = run.run if whole else run.first
        if any(map(needs_gradient, tensors)):
            bound = functools.partial(self._apply, (run.run, options, whole))
        self._bound.add(tensors, (options, whole), bound)
        return bound

    def __call__(self, options: Any, *operands: Any, whole: bool = False) -> Any:
        return self.bind(options, operands[: self._tensors], whole)(*operands)

    def _dispatch(self, options: Any, whole: bool, *operands: Any) -> Any:
        if any(map(_would_lose_derivative, operands[: self._tensors])):
            raise NotImplementedError(
                f"shapejit::{self._name} has no derivative in forward mode or under torch.func"
            )
        results = self.op(*operands, *options)
        return results if whole else results[0]
