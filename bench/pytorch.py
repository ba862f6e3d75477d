"""Times shapejit.torch beside PyTorch: small eager calls on the host, and training steps."""

import argparse
import copy
import functools
import itertools
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import shapejit.torch as sj
import torch
from torch.nn import functional

Call = Callable[[], object]


def median_seconds(functions: Sequence[Call], calls: int, rounds: int) -> list[float]:
    """The functions take turns, so that a drift of the machine falls on all alike."""
    samples: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, seconds in zip(functions, samples, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(calls):
                function()
            torch.cuda.synchronize()
            seconds.append((time.perf_counter() - start) / calls)
    return [statistics.median(seconds[1:]) for seconds in samples]


def print_pair(name: str, functions: Sequence[Call], calls: int, rounds: int) -> None:
    theirs, ours = median_seconds(functions, calls, rounds)
    print(f"{name:44} {1e6 * theirs:10.2f} {1e6 * ours:12.2f} {ours / theirs:6.2f}", flush=True)


def time_calls(rounds: int) -> None:
    """The tensors are so small that the GPU waits for the host."""
    x, table = torch.randn(1, 8, 16, 16, device="cuda"), torch.randn(100, 16, device="cuda")
    leaf, learned = x.clone().requires_grad_(), table.clone().requires_grad_()
    dy, indices = torch.ones(1, 8, 8, 8, device="cuda"), torch.arange(32, device="cuda")
    starts, offsets = indices[::4].contiguous(), torch.arange(0, 101, 10, device="cuda")
    many = torch.arange(33 + 200 * (4 * rounds + 1), device="cuda")
    lengths, bags = offsets.diff(), (many % 100, many[::4].contiguous())
    lists = [(bags[0][:count], table, bags[1][: count // 4]) for count in range(33, len(many))]
    unseen = {f: iter(lists) for f in (functional, sj)}
    rulebook = sj.Rulebook(
        torch.cartesian_prod(*map(torch.arange, (1, 10, 10))).cuda(), (10, 10), 2, batches=1
    )

    def segments(f: Any, data: torch.Tensor, **bounds: Any) -> object:
        return (sj if f is sj else torch).segment_reduce(data, "sum", **bounds)

    cases: dict[str, Callable[[Any], object]] = {
        "max_pool2d": lambda f: f.max_pool2d(x, 3, 2, 1),
        "avg_pool2d": lambda f: f.avg_pool2d(x, 3, 2, 1),
        "adaptive_avg_pool2d": lambda f: f.adaptive_avg_pool2d(x, 1),
        "max_pool2d, recording": lambda f: f.max_pool2d(leaf, 3, 2, 1),
        "avg_pool2d, recording": lambda f: f.avg_pool2d(leaf, 3, 2, 1),
        "max_pool2d and its backward": lambda f: torch.autograd.grad(
            f.max_pool2d(leaf, 3, 2, 1), leaf, dy
        ),
        "embedding_bag": lambda f: f.embedding_bag(indices, table, starts),
        "embedding_bag, recording": lambda f: f.embedding_bag(indices, learned, starts),
        "embedding_bag, at a size never seen": lambda f: f.embedding_bag(*next(unseen[f])),
        "segment_reduce": lambda f: segments(f, table, offsets=offsets),
        "segment_reduce, recording": lambda f: segments(f, learned, offsets=offsets),
        "segment_reduce, by lengths": lambda f: segments(f, table, lengths=lengths),
        "sparse_pool, beside embedding_bag": lambda f: (
            sj.sparse_pool(table, rulebook) if f is sj else f.embedding_bag(indices, table, starts)
        ),
    }
    for name, case in cases.items():
        print_pair(name, [functools.partial(case, f) for f in (functional, sj)], 200, 4 * rounds)


def time_tables(rounds: int) -> None:
    """26 tables of 100,000 rows by 64, with sparse gradients. A bag has 20 indices.

    An index is the rows times a uniform number to the power of `skew`.
    """

    def step_of(bags: torch.nn.ModuleList, kind: Any, batch: int, skew: int) -> Call:
        optimizer = kind(bags.parameters(), lr=0.01)
        draws = torch.rand(len(bags), batch * 20, device="cuda")
        indices = (99_999 * draws**skew).long().unbind()
        offsets = torch.arange(batch, device="cuda") * 20

        def step() -> None:
            optimizer.zero_grad()
            pooled = [bag(each, offsets) for bag, each in zip(bags, indices, strict=True)]
            torch.cat(pooled, 1).square().mean().backward()
            optimizer.step()

        return step

    with torch.device("cuda"):
        bags = torch.nn.ModuleList(
            torch.nn.EmbeddingBag(100_000, 64, mode="sum", sparse=True) for _ in range(26)
        )
    both = bags, sj.convert(copy.deepcopy(bags))
    optimizers = torch.optim.SGD, torch.optim.Adagrad
    for kind, (batch, skew) in itertools.product(optimizers, ((2048, 1), (16384, 1), (16384, 4))):
        steps = [step_of(each, kind, batch, skew) for each in both]
        print_pair(f"26 tables, {kind.__name__}, batch {batch}, skew {skew}", steps, 3, 2 * rounds)


def training_step(model: torch.nn.Module, x: torch.Tensor) -> Call:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    labels = torch.zeros(len(x), dtype=torch.int64, device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            outputs = model(x)
            heads = outputs if isinstance(outputs, tuple) else [outputs]
            loss: torch.Tensor = sum(functional.cross_entropy(head, labels) for head in heads)
        loss.backward()
        optimizer.step()

    return step


def both_models(name: str, memory_format: torch.memory_format) -> list[torch.nn.Module]:
    import torchvision

    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    with torch.device("cuda"):
        model = torchvision.models.get_model(name, **options).to(memory_format=memory_format)
    return [model, sj.convert(copy.deepcopy(model))]


def images(shape: Sequence[int], memory_format: torch.memory_format) -> torch.Tensor:
    return torch.randn(shape, device="cuda").to(memory_format=memory_format)


def time_models(rounds: int) -> None:
    cases = [("resnet18", 8, 224), ("resnet50", 128, 224), ("googlenet", 128, 224)]
    for memory_format in (torch.channels_last, torch.contiguous_format):
        for name, batch, size in [*cases, ("inception_v3", 128, 299)]:
            x = images((batch, 3, size, size), memory_format)
            steps = [training_step(each, x) for each in both_models(name, memory_format)]
            label = f"{name}, batch {batch}, {str(memory_format).removeprefix('torch.')}"
            print_pair(label, steps, 2, rounds * (25 if batch == 8 else 1))


def time_new_shapes(_rounds: int) -> None:
    """Run it alone, with an empty SHAPEJIT_CACHE_DIR. A spare pass lets cuDNN meet each size."""
    draw = random.Random(0)
    shapes = [(16, 3, draw.randrange(160, 481), draw.randrange(160, 481)) for _ in range(40)]
    theirs, ours = both_models("resnet50", torch.channels_last)
    totals = []
    for model in (theirs, theirs, ours):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for shape in shapes:
            training_step(model, images(shape, torch.channels_last))()
        torch.cuda.synchronize()
        totals.append(time.perf_counter() - start)
    compiles = sj.engine().counters()["compiles"]
    print(f"resnet50 on 40 sizes: {totals[1]:.2f} s, converted {totals[2]:.2f} s; {compiles=}")


PARTS = {
    "calls": time_calls,
    "tables": time_tables,
    "models": time_models,
    "new-shapes": time_new_shapes,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "This benchmark needs a GPU.\n")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(f"{'':44} PyTorch us  shapejit us  ratio")
    for part in arguments.parts:
        PARTS[part](arguments.rounds)


if __name__ == "__main__":
    main()
