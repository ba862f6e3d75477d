#pragma once

#include "ops/tensor.hpp"

#include <shapejit/problem.hpp>

#include <memory>
#include <vector>

/// The launch arguments of each sparse problem, by the names that the command uses.
namespace shapejit::ops::sparse {

std::vector<Tensor> tensors_of(const Problem& step, const Sizes& sizes);
std::shared_ptr<const void> arguments_of(const Problem& step, const Sizes& sizes,
                                         const Pointers& pointers);

}  // namespace shapejit::ops::sparse
