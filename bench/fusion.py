"""Times pools with their neighbours, and whole training steps, under torch.compile's back ends.

    python3 bench/fusion.py chains models

A chain is in bf16, with an f32 scale and shift for each channel, and is timed from a CUDA graph
over enough buffers to move 300 MB. Its roof is a copy of x and y, twice in training, with x again
where the gradient needs it. A model trains on 128 images, channels last, under bf16 autocast.
"""

import argparse
import copy
import functools
import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import shapejit.torch as sj
import torch
from peers.method import REPLAYS, capture, set_count, times_us
from pytorch import Call, both_models, images, print_pair, training_step
from torch import Tensor, nn

LAYOUTS = torch.channels_last, torch.contiguous_format
MODELS = {"resnet50": 224, "vgg16_bn": 224, "inception_v3": 299, "densenet121": 224}


def activated(pool: nn.Module, x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return pool((x * a + b).relu().to(x.dtype))


def mixed(pool: nn.Module, x: Tensor, *_: Tensor) -> Tensor:
    return pool(x) - x


def peaks(pool: nn.Module, x: Tensor, *_: Tensor) -> Tensor:
    heat = x.sigmoid()
    return heat * (pool(heat) == heat)


def generalized_mean(pool: nn.Module, x: Tensor, *_: Tensor) -> Tensor:
    return pool(x.float().clamp(min=1e-6).pow(3)).pow(1 / 3).to(x.dtype)


def pyramid(pool: nn.Module, x: Tensor, *_: Tensor) -> Tensor:
    parts = [x]
    for _level in range(3):
        parts.append(pool(parts[-1]))
    return torch.cat(parts, 1)


class Chain(NamedTuple):
    shape: tuple[int, ...]
    pool: nn.Module
    function: Callable[..., Tensor]
    gradient_reads_x: bool = True


CHAINS = {
    "stem": Chain((128, 64, 112, 112), nn.MaxPool2d(3, 2, 1), activated),
    "vgg": Chain((64, 128, 112, 112), nn.MaxPool2d(2), activated),
    "head": Chain((512, 1024, 7, 7), nn.AdaptiveAvgPool2d(1), activated),
    "mixer": Chain((128, 64, 56, 56), nn.AvgPool2d(3, 1, 1, count_include_pad=False), mixed, False),
    "peaks": Chain((16, 80, 128, 128), nn.MaxPool2d(3, 1, 1), peaks),
    "gem": Chain((128, 2048, 14, 14), nn.AdaptiveAvgPool2d(1), generalized_mean),
    "pyramid": Chain((128, 256, 20, 20), nn.MaxPool2d(5, 1, 2), pyramid, False),
}


def graph_microseconds(calls: list[Call]) -> float:
    """Of one call among them."""
    calls[0]()
    if (captured := capture(calls)) is None:
        raise RuntimeError("a CUDA graph cannot hold the chain")
    replay, _outputs = captured
    return statistics.median(times_us(replay, 1 + REPLAYS)[1:]) / len(calls)


@functools.cache
def forms_of(name: str) -> list[Callable[..., Tensor]]:
    """Eager, Inductor's, our back end's, and Inductor's with the pool converted."""
    chain = CHAINS[name]
    converted = sj.convert(nn.Sequential(copy.deepcopy(chain.pool)))
    sides = (chain.pool, "inductor"), (chain.pool, "shapejit"), (converted, "inductor")
    return [functools.partial(chain.function, chain.pool)] + [
        functools.partial(torch.compile(chain.function, backend=backend, dynamic=False), pool)
        for pool, backend in sides
    ]


def results_of(form: Callable[..., Tensor], inputs: Sequence[Tensor], dy: Tensor) -> list[Tensor]:
    y = form(*inputs)
    found = torch.autograd.grad(y, inputs, dy, allow_unused=True) if y.requires_grad else ()
    return [y.detach(), *(each for each in found if each is not None)]


def time_chain(name: str, layout: torch.memory_format, training: bool) -> list[float]:
    """The roof, then each compiled form."""
    chain, (eager, *forms) = CHAINS[name], forms_of(name)
    x = images(chain.shape, layout).bfloat16()
    a, b = (torch.randn(x.size(1), 1, 1, device="cuda").requires_grad_(training) for _ in "ab")
    y = eager(x, a, b).detach()
    moved = (x.nbytes + y.nbytes) * (1 + training) + x.nbytes * training * chain.gradient_reads_x
    sets = [
        ((x.clone().requires_grad_(training), a, b), torch.randn_like(y))
        for _ in range(set_count(moved, torch.cuda.get_device_properties().L2_cache_size))
    ]
    # PyTorch's own gradient of a padded average is wrong in channels last.
    expected = results_of(
        eager, (x.contiguous().detach().requires_grad_(training), a, b), sets[0][1]
    )
    for ours, theirs in zip(results_of(forms[1], *sets[0]), expected, strict=True):
        if not (ours - theirs).float().norm() <= 0.02 * theirs.float().norm():
            raise AssertionError(f"{name} differs from eager PyTorch")
    halves = [torch.empty(moved // 8, device="cuda") for _ in sets]
    return [graph_microseconds([each.clone for each in halves])] + [
        graph_microseconds([functools.partial(results_of, form, *each) for each in sets])
        for form in forms
    ]


def time_chains(names: Sequence[str]) -> None:
    print(f"{'us':40}     roof  Inductor  shapejit converted")
    for training in False, True:
        rows = []
        for name, layout in itertools.product(names, LAYOUTS):
            with torch.cuda.stream(torch.cuda.Stream()):
                rows.append(time_chain(name, layout, training))
            torch.cuda.synchronize()
            label = f"{name}, {str(layout)[6:]}, {'training' if training else 'forward'}"
            print(f"{label:39}", *(f"{each:9.1f}" for each in rows[-1]), flush=True)
        shares = (statistics.geometric_mean(row[0] / row[at] for row in rows) for at in range(4))
        print(f"{'share of the roof':39}", *(f"{each:9.1%}" for each in shares))


def steps_of(name: str) -> list[Call]:
    x = images((128, 3, MODELS[name], MODELS[name]), torch.channels_last)
    model = both_models(name, torch.channels_last)[0]
    sides: Any = (torch.compile(copy.deepcopy(model), backend=b) for b in ("inductor", "shapejit"))
    return [training_step(each, x) for each in sides]


def kernel_microseconds(step: Call) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        step()
        torch.cuda.synchronize()
    return sum(event.device_time_total for event in profile.key_averages())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=["chains", "models", *CHAINS, *MODELS])
    names = parser.parse_args().names
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    torch.compiler.config.recompile_limit = 64
    if chains := [name for name in CHAINS if {name, "chains"} & set(names)]:
        time_chains(chains)
    for name in (name for name in MODELS if {name, "models"} & set(names)):
        steps = steps_of(name)
        print_pair(f"{name}: us under Inductor, shapejit", steps, 3, 7)
        print(f"{'  on the GPU':44}", *(f"{kernel_microseconds(each):10.2f}" for each in steps))


if __name__ == "__main__":
    main()
