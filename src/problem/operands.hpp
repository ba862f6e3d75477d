#pragma once

#include <shapejit/status.hpp>
#include <shapejit/types.hpp>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

/// Each problem declares its tensors once, in an OperandTable. The checks of a launch, the command,
/// the C API and Python all walk that.
namespace shapejit {

/// One tensor of a launch.
struct Operand {
  enum class Role {
    input,
    output,
    update,  ///< Read and written: `dx` under `accumulate`.
    status,  ///< A `Status`, which must start as zeros.
  };

  std::string_view name;
  Role role = Role::input;
  DType dtype = DType::u8;
  Dims shape{};
  Dims strides{};         ///< In elements, of any sign; empty for row-major.
  bool optional = false;  ///< It may be null, as may any tensor with no elements.
  bool kept = false;      ///< An optional output that only saves a backward pass some work.
  /// Bytes in a private form, aligned to 16: a workspace, or what one launch hands to another.
  bool opaque = false;
  /// The rows are a capacity: the caller need only have those that a count on the device names.
  bool counted = false;
  bool may_be_longer = false;  ///< Only so much of a list is read, as is true of opaque bytes too.
  std::string_view needs{};    ///< An optional operand that must be given if this one is.
  std::string_view row_count{};  ///< The output that says how many of the rows were written.
  /// How many terms a value may sum, for the tolerance of checks. 0 demands equal values.
  std::int64_t terms = 0;
  bool cancels = false;  ///< They differ in sign even where all inputs are positive.

  const void* member = nullptr;        ///< Its pointer in the `Arguments`.
  const std::size_t* bytes = nullptr;  ///< The size beside that, if the caller states one.

  [[nodiscard]] std::byte* data() const {
    std::byte* pointer = nullptr;
    std::memcpy(static_cast<void*>(&pointer), member, sizeof pointer);
    return pointer;
  }
  [[nodiscard]] bool is_result() const {
    return !opaque && (role == Role::output || role == Role::update);
  }
};

/// A tensor's storage: the memory from its lowest element to its highest, in elements.
struct Storage {
  std::int64_t elements = 0;  ///< The product of the shape.
  std::int64_t span = 0;      ///< Its length, gaps included.
  std::int64_t first = 0;     ///< Where in it the first logical element lies.
};

/// Throws InputError if the storage would pass 2^60 bytes.
Storage storage_of(const Operand& operand);

/// The operand's strides, or row-major ones if it has none.
Dims strides_of(const Operand& operand);

/// The operands of one launch, which point into its `Arguments`. It never allocates.
class Operands {
 public:
  using Role = Operand::Role;
  static constexpr std::size_t capacity = 22;

  Operands() {}  // NOLINT(modernize-use-equals-default): the items stay uninitialized

  /// The caller may fill in more of the result.
  template <class T>
  Operand& add(std::string_view name, T* const& member, Role role, DType dtype, const Dims& shape) {
    return *::new (&items_[size_++]) Operand{.name = name,
                                             .role = role,
                                             .dtype = dtype,
                                             .shape = shape,
                                             .member = std::as_bytes(std::span(&member, 1)).data()};
  }

  template <class T>
  Operand& add_opaque(std::string_view name, T* const& member, Role role, std::size_t bytes) {
    Operand& operand = add(name, member, role, DType::u8, static_cast<std::int64_t>(bytes));
    operand.opaque = operand.may_be_longer = true;
    return operand;
  }

  Operand& add_workspace(const Workspace& workspace, std::size_t bytes) {
    Operand& operand = add_opaque("workspace", workspace.data, Role::output, bytes);
    operand.bytes = &workspace.bytes;
    return operand;
  }

  void add_status(Status* const& status) {
    add("status", status, Role::status, DType::u8, sizeof(Status)).optional = true;
  }

  [[nodiscard]] const Operand* begin() const { return items_; }
  [[nodiscard]] const Operand* end() const { return items_ + size_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const Operand& operator[](std::size_t index) const { return items_[index]; }

  /// Null if there is none of that name.
  [[nodiscard]] const Operand* find(std::string_view name) const;

 private:
  union {
    Operand items_[capacity];
  };
  std::size_t size_ = 0;
};

/// Throws InputError for an operand that is missing, misaligned or too small, and for a written one
/// that provably overlaps another.
void check_operands(std::string_view op, const Operands& operands);

/// A count that is given at launch, and so never causes a compile.
struct Size {
  /// In place of a value that was not given.
  static constexpr std::int64_t unset = std::numeric_limits<std::int64_t>::min();

  std::string_view name;
  std::optional<std::int64_t> fallback{};  ///< Empty if it must be given. It may be `unset`.
  std::string_view list{};                 ///< The list that it is an item of, such as "shape".
};

/// The sizes and operands of one problem. Their number and order do not depend on a launch.
struct OperandTable {
  static constexpr std::size_t most_sizes = 8;
  static constexpr std::size_t most_argument_bytes = 272;

  std::string_view op;
  std::vector<Size> sizes;
  /// Makes the problem's `Arguments`, with no pointers, from a value for each size.
  std::function<void(std::span<const std::int64_t> values, void* arguments)> make_arguments;
  /// Throws InputError for impossible sizes. It must not allocate, lock or wait.
  std::function<void(const void* arguments, Operands& operands)> list;

  /// From functions that take and give the `Arguments` by their type.
  template <class Make, class List>
  static OperandTable of(std::string_view op, std::vector<Size> sizes, const Make& make,
                         const List& list) {
    using Arguments = std::invoke_result_t<Make, std::span<const std::int64_t>>;
    static_assert(std::is_trivially_copyable_v<Arguments> &&
                  sizeof(Arguments) <= most_argument_bytes);
    return {op, std::move(sizes),
            [make](std::span<const std::int64_t> values, void* arguments) {
              ::new (arguments) Arguments(make(values));
            },
            [list](const void* arguments, Operands& operands) {
              list(*static_cast<const Arguments*>(arguments), operands);
            }};
  }
};

/// The `Arguments` of a problem of any op, for callers that know its operands by name or number.
class AnyArguments {
 public:
  /// `values` follow `table.sizes`; those that are missing or `Size::unset` take their fallback.
  /// Throws InputError for impossible ones.
  AnyArguments(const OperandTable& table, std::span<const std::int64_t> values);
  /// With 0 for each size that must be given, to learn the operands' names.
  explicit AnyArguments(const OperandTable& table);
  AnyArguments(const AnyArguments&) = delete;
  AnyArguments& operator=(const AnyArguments&) = delete;

  [[nodiscard]] const Operands& operands() const { return operands_; }
  [[nodiscard]] const void* data() const { return storage_; }

  /// Sets one of `operands()`, whose memory is taken to be as large as its shape says.
  void bind(const Operand& operand, const void* pointer);

 private:
  alignas(std::max_align_t) std::byte storage_[OperandTable::most_argument_bytes];
  Operands operands_;
};

}  // namespace shapejit
