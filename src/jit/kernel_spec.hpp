#pragma once

#include <shapejit/types.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace shapejit::jit {

/// Device source text: one main file and every header that it reaches. Immutable.
class Template;

/// The embedded template whose main file is `path`, relative to `src/templates`.
std::shared_ptr<const Template> builtin_template(std::string_view path);

/// A type, by its possibly qualified identifier.
struct TypeName {
  std::string name;
};

/// An enumerator, by its qualified identifier.
struct Enumerator {
  std::string name;
};

struct Constant;

/// An aggregate of the named type, written with designated initializers in the given order.
struct Record {
  std::string type;
  std::vector<Constant> fields;
};

/// A named compile-time value. Each becomes a member of the kernel's `Config` struct:
///
///     bool, double, Enumerator   static constexpr auto name = value;
///     integer                    static constexpr int name = value;  (long long if it must be)
///     list of integers           static constexpr int name[] = {...};  (likewise)
///     Record                     static constexpr Type name = {.field = value, ...};
///     list of Records            static constexpr Type name[] = {{...}, ...};
///     DType                      using name = shapejit::device::f16;  (from common/types.cuh)
///     TypeName                   using name = Type;
///
/// Every name is checked to be an identifier before it reaches the source.
struct Constant {
  using Value = std::variant<bool, std::int64_t, double, Enumerator, std::vector<std::int64_t>,
                             Record, std::vector<Record>, DType, TypeName>;

  std::string name;
  Value value;
};

/// One kernel as data: `entry` is a `template <class Config> __global__` function of `source`.
struct KernelSpec {
  std::shared_ptr<const Template> source;
  std::string entry;  ///< Its qualified name, such as "shapejit::device::pool_tile".
  std::string label;  ///< An identifier that names the Config struct, for profilers.
  std::vector<Constant> constants;
  int shared_bytes = 0;  ///< The most dynamic shared memory that a launch asks for.
  bool general = false;  ///< Shared by many problems: it is counted apart, and serves misses.
  /// The blocks per multiprocessor in its launch bounds, if fewer are better than a spill.
  int wished_blocks = 0;
};

}  // namespace shapejit::jit
