"""Times shapejit.torch beside PyTorch: small eager calls on the host, and training steps."""

import argparse
import copy
import functools
import statistics
import time
from collections.abc import Callable, Sequence
from types import ModuleType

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


def time_calls(rounds: int) -> None:
    """The tensors are so small that the GPU waits for the host."""
    x = torch.randn(1, 8, 16, 16, device="cuda")
    leaf, dy = x.clone().requires_grad_(), torch.ones(1, 8, 8, 8, device="cuda")
    table = torch.randn(100, 16, device="cuda")
    indices = torch.arange(32, device="cuda")
    offsets = indices[::4].contiguous()
    cases: dict[str, Callable[[ModuleType], object]] = {
        "max_pool2d": lambda f: f.max_pool2d(x, 3, 2, 1),
        "avg_pool2d": lambda f: f.avg_pool2d(x, 3, 2, 1),
        "adaptive_avg_pool2d": lambda f: f.adaptive_avg_pool2d(x, 1),
        "max_pool2d, recording for autograd": lambda f: f.max_pool2d(leaf, 3, 2, 1),
        "max_pool2d and its backward": lambda f: torch.autograd.grad(
            f.max_pool2d(leaf, 3, 2, 1), leaf, dy
        ),
        "embedding_bag": lambda f: f.embedding_bag(indices, table, offsets),
    }
    print(f"{'one small call':36} PyTorch us  shapejit us  ratio")
    for name, case in cases.items():
        pair = [functools.partial(case, namespace) for namespace in (functional, sj)]
        theirs, ours = median_seconds(pair, 200, 4 * rounds)
        print(f"{name:36} {1e6 * theirs:10.2f} {1e6 * ours:12.2f} {ours / theirs:6.2f}")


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


def time_models(batch: int, rounds: int) -> None:
    import torchvision

    print(
        f"training step, bf16 autocast, batch {batch}: ms before, converted, traced and converted"
    )
    for memory_format in (torch.channels_last, torch.contiguous_format):
        for name, size in (("resnet50", 224), ("googlenet", 224), ("inception_v3", 299)):
            options = {} if name == "resnet50" else {"init_weights": False}
            with torch.device("cuda"):
                model = torchvision.models.get_model(name, **options)
                x = torch.randn(batch, 3, size, size).to(memory_format=memory_format)
            models = [model.to(memory_format=memory_format), sj.convert(copy.deepcopy(model))]
            if name == "inception_v3":
                models.append(sj.convert(torch.fx.symbolic_trace(copy.deepcopy(model))))
            seconds = median_seconds([training_step(each, x) for each in models], 2, rounds)
            print(f"{name:14} {memory_format!s:24}", *[f"{1e3 * each:8.2f}" for each in seconds])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=128, help="0 leaves the models out")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(1, "This benchmark needs a GPU.\n")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    time_calls(arguments.rounds)
    if arguments.batch > 0:
        time_models(arguments.batch, arguments.rounds)


if __name__ == "__main__":
    main()
