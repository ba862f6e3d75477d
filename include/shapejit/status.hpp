#pragma once

#include <shapejit/export.hpp>

#include <cstdint>
#include <string>

namespace shapejit {

/// What a launch found wrong in its device data. The numbers never change; later releases may add
/// kinds. A status that meets several kinds keeps the one with the lowest number.
enum class Fault {
  none = 0,
  count = 1,                ///< A count on the device is negative or past its capacity.
  offset = 2,               ///< A value of `offsets` or `ends` is out of range or out of order.
  length = 3,               ///< A length is negative, or takes the total past the entries.
  segment_id = 4,           ///< A segment id is out of range or out of order.
  index = 5,                ///< An index names no row.
  coordinate = 6,           ///< A site lies outside the grid or the batches.
  repeated_coordinate = 7,  ///< A submanifold rulebook met a site twice.
  capacity = 8,             ///< There were more outputs than room for them.
};

/// The bytes in which launches record a fault. Keep one in device memory, pass its address to any
/// number of launches, and copy it to the host to read it. It holds a fault until it is reset by
/// setting all its bytes to zero, as they must be at first.
class SHAPEJIT_API Status {
 public:
  [[nodiscard]] bool ok() const noexcept { return fault() == Fault::none; }
  [[nodiscard]] Fault fault() const noexcept;

  /// The lowest position of that fault in its array; for `Fault::capacity`, the first output that
  /// did not fit. 0 when there is no fault.
  [[nodiscard]] std::int64_t position() const noexcept;

  /// The most outputs that a launch with too little capacity had; else 0.
  [[nodiscard]] std::int64_t needed() const noexcept { return static_cast<std::int64_t>(needed_); }

  /// A sentence such as "the index at position 7 names no row".
  [[nodiscard]] std::string message() const;

 private:
  std::uint64_t fault_ = 0;
  std::uint64_t needed_ = 0;
};

}  // namespace shapejit
