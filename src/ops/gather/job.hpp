#pragma once

#include "ops/gather/gather.hpp"
#include "support/dtype.hpp"

namespace shapejit::ops::gather {

/// One kernel's part in a reduction: the term that it adds up, and what follows from that.
struct Job {
  Reduction reduction;
  device::Term term;

  [[nodiscard]] bool gradient() const {
    return term != device::Term::row && term != device::Term::tie;
  }
  [[nodiscard]] bool is_extreme() const {
    return reduction.reduce == device::Reduce::max || reduction.reduce == device::Reduce::min;
  }
  /// Each entry has its own row of dx, so nothing is added up.
  [[nodiscard]] bool spreads() const { return gradient() && !reduction.gather; }
  [[nodiscard]] bool compares() const {
    return term == device::Term::tie || term == device::Term::equal ||
           term == device::Term::divided;
  }
  [[nodiscard]] bool reads_x() const { return term == device::Term::row || compares(); }
  [[nodiscard]] bool writes_marks() const {
    return term == device::Term::row && reduction.argmax != device::Marks::none;
  }
  [[nodiscard]] bool uses_marks() const { return writes_marks() || term == device::Term::marked; }

  /// As `Accumulator::counted` on the device.
  [[nodiscard]] bool counts() const {
    return term == device::Term::row && reduction.gather &&
           reduction.reduce != device::Reduce::sum && !writes_marks();
  }

  [[nodiscard]] std::int64_t out_stride() const {
    return gradient() ? reduction.dx_stride : reduction.width;
  }

  // Bytes per element.
  [[nodiscard]] std::int64_t value_bytes() const { return bytes_of(reduction.dtype); }
  [[nodiscard]] std::int64_t result_bytes() const { return bytes_of(reduction.out_dtype); }
  [[nodiscard]] std::int64_t real_bytes() const { return reduction.dtype == DType::f64 ? 8 : 4; }
  [[nodiscard]] std::int64_t state_bytes() const { return real_bytes() + (writes_marks() ? 4 : 0); }
  [[nodiscard]] std::int64_t mark_bytes() const {
    if (!uses_marks() || reduction.argmax == device::Marks::rank) return 1;
    return reduction.argmax == device::Marks::entry64 ? 8 : 4;
  }
  [[nodiscard]] std::int64_t out_bytes() const {
    if (term == device::Term::tie) return 4;
    return gradient() ? value_bytes() : result_bytes();
  }
  /// All that one entry reads.
  [[nodiscard]] std::int64_t operand_bytes() const {
    return (reads_x() ? value_bytes() : 0) + (gradient() ? result_bytes() : 0) +
           (compares() ? result_bytes() : 0) + (term == device::Term::divided ? 4 : 0) +
           (term == device::Term::marked ? mark_bytes() : 0);
  }
};

}  // namespace shapejit::ops::gather
