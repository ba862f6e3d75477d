import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import shapejit.torch as sj
from machine import DEVICE
from shapejit import InputError

pytestmark = pytest.mark.usefixtures("kernels")


def tensor(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def table():
    return torch.arange(20.0, device=DEVICE).view(5, 4).requires_grad_()


@pytest.mark.parametrize(
    "options",
    [
        {"sparse": True, "padding_idx": 1},
        {"max_norm": 10.0},
        {"scale_grad_by_freq": True},
        {"offsets": [0, 0, 5], "mode": "max"},
        {"input": [], "offsets": [0, 0]},
        {"input": [], "offsets": [0], "include_last_offset": True},
    ],
    ids=str,
)
def test_options_of_a_bag(options):
    options = {"input": [3, 1, 3, 0, 3], "offsets": [0, 2], **options}
    options |= {"input": tensor(options["input"], torch.int64)}
    options |= {"offsets": tensor(options["offsets"], torch.int32)}
    results = []
    for namespace in (sj, functional):
        weight = table()
        y = namespace.embedding_bag(weight=weight, **options)
        y.sum().backward()
        results.append((y, weight, weight.grad.is_sparse, weight.grad.to_dense()))
    assert_close(*results)


@pytest.mark.parametrize("last", [[], [4]])
def test_the_first_bag_starts_at_zero(last):
    def bags(first):
        offsets = tensor([first, 3, *last])
        return sj.embedding_bag(
            tensor([3, 1, 4, 0]), table(), offsets, include_last_offset=bool(last)
        )

    assert_close(bags(2), bags(0))


def test_a_frozen_table_gives_gradients_to_its_weights():
    weights = tensor([[1.0, 2.0]]).requires_grad_()
    y = sj.embedding_bag(tensor([[0, 1]]), table().detach(), mode="sum", per_sample_weights=weights)
    y.sum().backward()
    assert weights.grad.tolist() == [[6, 22]]


def test_malformed_bags_raise():
    with pytest.raises(ValueError, match="offsets has to be"):
        sj.embedding_bag(tensor([0, 1]), table())
    with pytest.raises(InputError, match="weights is float64; it must be float32"):
        sj.embedding_bag(
            tensor([[0]]), table(), mode="sum", per_sample_weights=tensor([[1]], torch.float64)
        )


def test_a_bad_index_raises_once_and_the_gpu_stays_usable():
    good = tensor([[0, 1]])
    sj.embedding_bag(tensor([[0, 1], [5, -1]]), table())
    with pytest.raises(InputError, match="the index at position 2 names no row"):
        sj.check_faults()
    sj.embedding_bag(tensor([[9, 1]]), table()).cpu()
    with pytest.raises(InputError, match=r"an earlier call.*position 0"):
        sj.embedding_bag(good, table())
    assert_close(sj.embedding_bag(good, table()), functional.embedding_bag(good, table()))
    sj.check_faults()


@pytest.mark.parametrize(
    ("lengths", "message"), [([2, 2], "sum to 4"), ([6, -1], "length at position"), ([9], "length")]
)
def test_lengths_are_checked_at_once(lengths, message):
    with pytest.raises(InputError, match=message):
        sj.segment_reduce(table(), "sum", lengths=tensor(lengths))
    sj.check_faults()


@pytest.mark.parametrize(
    "options",
    [{"reduce": "prod"}, {"reduce": "max", "initial": 7}, {"reduce": "sum", "axis": 1}],
    ids=str,
)
def test_other_reductions_go_to_pytorch(options):
    lengths = tensor([[1, 3]] * 5 if "axis" in options else [2, 0, 3])
    ours = sj.segment_reduce(table(), lengths=lengths, **options)
    assert_close(ours, torch.segment_reduce(table(), lengths=lengths, **options))


def test_differences_are_as_documented():
    data = tensor([2.0, 2.0]).requires_grad_()
    sj.segment_reduce(data, "max", lengths=tensor([2])).backward(tensor([-1.0]))
    assert data.grad.tolist() == [-0.5, -0.5]
    weight = tensor([[1.0], [torch.nan], [4.0]])
    assert sj.embedding_bag(tensor([[0, 1]]), weight, mode="max").isnan().item()
    y = sj.embedding_bag(tensor([0, 2]), weight, tensor([0, 1]), include_last_offset=True)
    assert y.tolist() == [[1]]
