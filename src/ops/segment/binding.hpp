#pragma once

#include "ops/op.hpp"

#include <shapejit/segment.hpp>

/// Tensors and arguments by name, for the command. See ops::Op.
namespace shapejit::ops::segment {

Sizes infer_sizes(const SegmentReduce& problem, const HostArrays& inputs, const Sizes& given);

std::vector<Tensor> step_tensors(const Problem& step, const Sizes& sizes);

std::shared_ptr<const void> step_arguments(const Problem& step, const Sizes& sizes,
                                           const Pointers& pointers);

}  // namespace shapejit::ops::segment
