#pragma once

#include <shapejit/export.hpp>

#include <cstddef>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>

namespace shapejit {

/// Everything in this namespace is private and may change in any release.
namespace detail {
class ProblemKind;
struct ProblemAccess;
template <class P>
struct Tag {};
}  // namespace detail

/// One of shapejit's problem structs, such as `MaxPool` or `Backward<MaxPool>`.
template <class P>
concept ProblemType = requires { kind_of(detail::Tag<P>{}); };

/// The gradient of a forward problem.
template <class P>
struct Backward {
  using Arguments = typename P::BackwardArguments;

  P forward{};
  bool accumulate = false;  ///< Add to a dense `dx` instead of overwriting it.

  bool operator==(const Backward&) const = default;
};

template <class P>
Backward(P) -> Backward<P>;
template <class P>
Backward(P, bool) -> Backward<P>;

/// A problem of any op and pass, as an immutable value that is cheap to copy.
class SHAPEJIT_API Problem {
 public:
  template <ProblemType P>
  Problem(P problem)
      : kind_(&kind_of(detail::Tag<P>{})), value_(std::make_shared<const P>(std::move(problem))) {}

  /// Reads one manifest entry of a single pass, as `to_json` writes it. Throws InputError.
  [[nodiscard]] static Problem from_json(std::string_view text);

  /// The manifest entry for this problem, on one line, with defaults left out.
  [[nodiscard]] std::string to_json() const;

  /// The problem if it is a `P`, else null.
  template <ProblemType P>
  [[nodiscard]] const P* get_if() const noexcept {
    return kind_ == &kind_of(detail::Tag<P>{}) ? static_cast<const P*>(value_.get()) : nullptr;
  }

  /// Throws InputError, naming the field, if the problem cannot be planned. Needs no GPU.
  void validate() const;

  /// For hash tables. The value may differ between releases.
  [[nodiscard]] std::size_t hash() const;

  bool operator==(const Problem& other) const;

 private:
  friend struct detail::ProblemAccess;
  Problem(const detail::ProblemKind& kind, std::shared_ptr<const void> value)
      : kind_(&kind), value_(std::move(value)) {}

  const detail::ProblemKind* kind_;
  std::shared_ptr<const void> value_;
};

/// Prints `to_json()`.
SHAPEJIT_API std::ostream& operator<<(std::ostream& stream, const Problem& problem);

}  // namespace shapejit

template <>
struct std::hash<shapejit::Problem> {
  std::size_t operator()(const shapejit::Problem& problem) const { return problem.hash(); }
};
