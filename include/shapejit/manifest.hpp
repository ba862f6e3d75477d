#pragma once

#include <shapejit/problem.hpp>
#include <shapejit/target.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace shapejit {

struct NamedProblem {
  std::string name;  ///< Problems from one sweep, or from one `train` entry, share it.
  Problem problem;
};

/// A list of problems, read from JSON. Reading needs no GPU, validates every problem, and throws
/// InputError with the file, line and column.
struct SHAPEJIT_API Manifest {
  std::vector<Target> targets{};
  /// In the file's order, with sweeps expanded. An entry gives every problem that its pass plans:
  /// `train` gives the forward and the backward one.
  std::vector<NamedProblem> problems{};

  [[nodiscard]] static Manifest read(const std::string& path);

  /// `origin` stands for the file's name in messages.
  [[nodiscard]] static Manifest parse(std::string_view text,
                                      const std::string& origin = "manifest");
};

}  // namespace shapejit
