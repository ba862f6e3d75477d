#pragma once

#include "ops/op.hpp"

#include <shapejit/segment.hpp>

/// Tensors and arguments by name, for the command. See ops::Op.
namespace shapejit::ops::segment {

/// Among the sizes when a backward step takes what a transposition step made.
inline constexpr std::string_view after_transpose = "after_transpose";

Sizes infer_sizes(const SegmentReduce& problem, const HostArrays& inputs, const Sizes& given);

std::vector<Tensor> step_tensors(const Problem& step, const Sizes& sizes);

std::shared_ptr<const void> step_arguments(const Problem& step, const Sizes& sizes,
                                           const Pointers& pointers);

}  // namespace shapejit::ops::segment
