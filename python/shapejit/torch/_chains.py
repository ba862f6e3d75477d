"""Finds the elementwise neighbours of a pool that nothing else needs, and writes them as text."""

import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional

from ._dense_ops import Pooling
from ._elementwise import is_in_place, text_of, value_of
from ._fused_ops import NAMES

_LONGEST_TEXT = 2000
_MOST_NODES = 12
"""On either side of a pool. More would make a kernel that waits on arithmetic."""


def _is_same_shape(left: Sequence[Any], right: Sequence[Any]) -> bool:
    pairs = zip(left, right, strict=False)
    return len(left) == len(right) and all(statically_known_true(a == b) for a, b in pairs)


def norm_arguments(node: Node) -> dict[str, Any] | None:
    """By name, if it is a batch norm."""
    if node.target is not functional.batch_norm:
        return None
    bound = inspect.signature(functional.batch_norm).bind(*node.args, **node.kwargs)
    bound.apply_defaults()
    return bound.arguments


def _inputs_of(node: Node) -> list[Node]:
    """Those that its text names."""
    if norm := norm_arguments(node):
        return [norm["input"]]
    named: list[Node] = []
    text_of(node, lambda each: named.append(each) or "_")  # type: ignore[func-returns-value]
    return named


def is_elementwise(node: Node) -> bool:
    return bool(norm_arguments(node) or text_of(node, lambda _: "_"))


def _needs_whole_input(node: Node) -> bool:
    return bool((norm_arguments(node) or {}).get("training"))


def _per_of(value: Any, like: Tensor) -> str:
    """What an operand has a value per, where it is broadcast to `like`. Empty if it is none."""
    if not isinstance(value, Tensor) or value.device != like.device or value.layout != like.layout:
        return ""
    if _is_same_shape(value.shape, like.shape):
        return "element"
    shape, ones = (*[1] * (like.dim() - value.dim()), *value.shape), [1] * (like.dim() - 2)
    forms = {"scalar": (1, 1), "channel": (1, like.shape[1]), "plane": like.shape[:2]}
    found = [per for per, planes in forms.items() if _is_same_shape(shape, (*planes, *ones))]
    return found[0] if found and value.is_floating_point() else ""


def _storages(nodes: Iterable[Node]) -> set[Any]:
    values = [each for node in nodes if isinstance(each := value_of(node), Tensor)]
    return {each.untyped_storage() for each in values if each.layout == torch.strided}


def _is_unseen(node: Node) -> bool:
    """Whether nothing but its own result shows what an in-place node writes."""
    while is_in_place(node):
        node = node.args[0]
        if not isinstance(node, Node) or len(node.users) > 1:
            return False
    inputs = node.all_input_nodes
    is_part = any(isinstance(value_of(each), tuple | list) for each in inputs)
    return node.op.startswith("call") and not is_part and not _storages([node]) & _storages(inputs)


def _shares_statistics(node: Node) -> bool:
    """Updating those of a fused norm would outdate what its other calls saved."""
    norm = norm_arguments(node) or {}
    return bool(norm.get("training") and len(getattr(norm["running_mean"], "users", ())) > 1)


def _can_absorb(node: Node, like: Tensor) -> bool:
    return (
        is_elementwise(node)
        and not _shares_statistics(node)
        and _per_of(value_of(node), like) == "element"
        and all(_per_of(value_of(each), like) for each in _inputs_of(node))
        and (not is_in_place(node) or _is_unseen(node))
    )


def called_name(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)) if node.op.startswith("call") else ""


def _may_write(node: Node, storages: set[Any]) -> bool:
    name = called_name(node)
    is_suspect = (
        is_in_place(node)
        or name.endswith("_")
        or name == "setitem"
        or name.startswith("i")  # As the operators such as `|=` do.
        or "out" in node.kwargs
        or any(each is True for each in node.args)  # It may be `inplace`.
        or type(node.target).__module__.startswith("torch._")  # A custom or higher-order op.
    )
    return is_suspect and not storages.isdisjoint(_storages(node.all_input_nodes))


def can_move(nodes: Sequence[Node], read: Iterable[Node], saves: bool = False) -> bool:
    """Whether they may all run where the last one does. They are in the graph's order.

    If that `saves` what it reads for the gradient, no later node may write it either.
    """
    storages, node = _storages(read), nodes[0]
    while node.op != "output" and (saves or node < nodes[-1]):
        changes_mode = value_of(node) is None and node < nodes[-1]
        if node not in nodes and (changes_mode or _may_write(node, storages)):
            return False
        node = node.next
    return True


def _before(pool: Node, after: Sequence[Node]) -> list[Node]:
    """In the graph's order."""
    source: Any = pool.args[0]
    taken: list[Node] = []
    for node in reversed(pool.graph.nodes):
        allowed = {*taken, pool, *(after if node is source else ())}
        if len(taken) == _MOST_NODES or not node.users or not allowed.issuperset(node.users):
            continue
        is_named = all(user is pool or node in _inputs_of(user) for user in node.users)
        if is_named and not any(map(_needs_whole_input, node.users)):
            taken += [node] * _can_absorb(node, value_of(source))
    return taken[::-1]


def _afters(pool: Node) -> list[list[Node]]:
    """Each run of followers of which only the last has other users, the longest first."""
    taken = [pool]
    most = _MOST_NODES if value_of(pool).dim() > 2 else 0  # A mean may drop its axes.
    for node in pool.graph.nodes:
        if len(taken) <= most and not set(taken).isdisjoint(node.all_input_nodes):
            follows = set(taken).isdisjoint(set(node.all_input_nodes) - set(_inputs_of(node)))
            if follows and not _needs_whole_input(node) and _can_absorb(node, value_of(pool)):
                taken.append(node)
    runs = [taken[:count] for count in range(len(taken), 0, -1)]
    return [run[1:] for run in runs if all(set(run).issuperset(n.users) for n in run[:-1])]


def _keeps_shape(pool: Node, pooling: Pooling) -> bool:
    shapes = value_of(pool.args[0]).shape, value_of(pool).shape
    return set(pooling.stride) == {1} and _is_same_shape(*shapes)


@dataclass
class Chain:
    """A pool with neighbours. A batch norm's two operands are its node with "scale" and "shift"."""

    pool: Node
    pooling: Pooling
    before: list[Node]
    after: list[Node]
    x: Node = field(init=False)
    texts: list[str] = field(init=False)
    operands: dict[tuple[Node, str], str] = field(init=False, default_factory=dict)
    """Each with its name."""

    def __post_init__(self) -> None:
        source: Any = self.pool.args[0]
        leaves = [n for node in self.before for n in _inputs_of(node) if n not in self.before]
        whole = [n for n in leaves if _per_of(value_of(n), value_of(source)) == "element"]
        self.x = whole[0] if whole else source
        names = {self.x: "x"}
        before = self._write(self.before, names, "input")
        names = {source: "before", self.x: "x"} if _keeps_shape(self.pool, self.pooling) else {}
        self.texts = [before, self._write(self.after, names | {self.pool: "y"}, "output")]

    @property
    def nodes(self) -> list[Node]:
        return [*self.before, self.pool, *self.after]

    def _operand(self, node: Node, per: str) -> str:
        return self.operands.setdefault(
            (node, per), [*NAMES, "_"][min(len(self.operands), len(NAMES))]
        )

    def _write(self, nodes: list[Node], names: dict[Node, str], element: str) -> str:
        text = ""
        for node in nodes:

            def name(each: Node, like: Tensor = value_of(node)) -> str:  # noqa: B008
                per = _per_of(value_of(each), like).replace("element", element)
                return names.get(each) or self._operand(each, per)

            if norm := norm_arguments(node):
                scale, shift = self._operand(node, "scale"), self._operand(node, "shift")
                # With an fma, a value at the mean would leave a residue for a ReLU to pass.
                text = f"({name(norm['input'])} * {scale} + {shift})"
            else:
                text = text_of(node, name)
            names[node] = text = text[: _LONGEST_TEXT + 1]
        return text

    def fits(self) -> bool:
        """Whether one kernel gives the same, with its arithmetic in f32 or f64."""
        dtype, nodes = value_of(self.x).dtype, self.nodes
        inside = {dtype, torch.bool, torch.promote_types(dtype, torch.float32)}
        whole = [node for node, per in self.operands if per in ("input", "output")]
        exact = [nodes[-1], *whole, *[self.pool] * (self.pooling.op == "max_pool")]
        leaves = [node for node, _ in self.operands if node not in nodes]
        saves = len(nodes) > 1 and value_of(nodes[-1]).requires_grad
        return (
            dtype.is_floating_point
            and self.x not in nodes
            and len(self.operands) <= len(NAMES)
            and set(nodes).isdisjoint(whole)
            and all(len(text) <= _LONGEST_TEXT for text in self.texts)
            and all(value_of(node).dtype == dtype for node in exact)
            and all(value_of(node).dtype in inside for node in nodes)
            and all(value_of(node).dtype != torch.bool or _compares(node) for node in nodes)
            and can_move(nodes, [self.x, *leaves], saves)
        )


def _compares(node: Node) -> bool:
    """Other operations mean something else when they give bools."""
    return text_of(node, lambda _: "_").startswith("Number(")


def chain_around(pool: Node, pooling: Pooling) -> Chain:
    """The largest that fits, which may be the pool alone."""
    afters = _afters(pool)
    # A gradient through `after` reads the pool's results as well, which only a large result repays.
    if value_of(pool).requires_grad and not _keeps_shape(pool, pooling):
        afters.reverse()
    befores = [_before(pool, after) for after in afters]
    for count in range(_MOST_NODES, -1, -1):
        for before, after in zip(befores, afters, strict=True):
            chain = (
                Chain(pool, pooling, before[len(before) - count :], after)
                if count <= len(before)
                else None
            )
            if chain and chain.fits():
                return chain
    return Chain(pool, pooling, [], [])
