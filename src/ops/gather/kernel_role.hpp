#pragma once

#include "ops/gather/gather.hpp"
#include "support/dtype.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace shapejit::ops::gather {

/// One kernel's part in a reduction: the term that it adds up, and what follows from that.
struct KernelRole {
  Reduction reduction;
  device::Term term;
  bool slopes = false;  ///< It reduces rows to the slopes of their statistics.

  [[nodiscard]] device::TermRows reads() const { return {term}; }
  [[nodiscard]] bool gradient() const { return reads().gradient(); }
  [[nodiscard]] bool is_sum() const { return reduction.reducer == device::ReducerKind::sum; }
  /// Each entry has its own row of dx, so nothing is added up.
  [[nodiscard]] bool spreads() const { return gradient() && !reduction.gather; }
  [[nodiscard]] bool has_statistics() const {
    return reduction.reducer == device::ReducerKind::statistics;
  }
  /// Whether weights are read beside the rows, and not staged with the tile.
  [[nodiscard]] bool headed() const {
    return reduction.heads > 1 || (reduction.weighted && has_statistics());
  }
  [[nodiscard]] bool quantized() const { return reduction.format != device::RowFormat::plain; }
  /// What the parts of each quantized row are aligned to.
  [[nodiscard]] std::int64_t row_alignment() const {
    const auto row =
        device::QuantizedRow::of(reduction.format, static_cast<device::u32>(reduction.width));
    return std::gcd(std::gcd(reduction.x_stride, reduction.alignment), row.alignment());
  }
  [[nodiscard]] bool reads_x() const { return reads().x(); }
  [[nodiscard]] bool writes_marks() const {
    return term == device::Term::row && reduction.argmax != device::ArgmaxFormat::none;
  }
  [[nodiscard]] bool uses_marks() const { return writes_marks() || term == device::Term::marked; }

  /// What the kernel itself adds up with.
  [[nodiscard]] device::ReducerKind reducer() const {
    if (term != device::Term::row) return device::ReducerKind::sum;
    return writes_marks() ? device::ReducerKind::arg_extreme : reduction.reducer;
  }
  /// Whether it must count the entries that it does not skip.
  [[nodiscard]] bool counts() const {
    if (reducer() == device::ReducerKind::statistics) return true;
    return term == device::Term::row && reduction.gather && !writes_marks() &&
           (!is_sum() || reduction.scale != device::Scale::none);
  }
  [[nodiscard]] bool pairs_halves(std::int64_t vector) const {
    return reducer() == device::ReducerKind::extreme && value_bytes() == 2 && vector > 1 &&
           !quantized();
  }

  /// Whether adding an entry takes few instructions and registers.
  [[nodiscard]] bool is_light() const {
    return (term == device::Term::row || term == device::Term::every) &&
           (reducer() == device::ReducerKind::sum || reducer() == device::ReducerKind::extreme);
  }

  /// The rows that it writes side by side for a segment, and that it reads of a summary.
  [[nodiscard]] std::int64_t out_rows() const {
    if (reducer() != device::ReducerKind::statistics) return 1;
    return slopes ? reduction.statistics.slopes() : reduction.statistics.size();
  }
  [[nodiscard]] std::int64_t summary_rows() const {
    return term == device::Term::sloped ? reduction.statistics.slopes() : reads().summary() ? 1 : 0;
  }
  [[nodiscard]] std::int64_t out_stride() const {
    return gradient() ? reduction.dx_stride : out_rows() * reduction.width;
  }
  /// The most that a lane should hold of a row. Statistics take many registers for each.
  [[nodiscard]] std::int64_t most_elements() const {
    const std::int64_t bytes = std::max(state_bytes(), summary_rows() * real_bytes());
    return has_statistics() ? std::bit_floor(static_cast<unsigned>(128 / std::max(bytes, 16L)))
                            : 16;
  }

  [[nodiscard]] DType real_dtype() const { return value_bytes() == 8 ? DType::f64 : DType::f32; }
  [[nodiscard]] DType mark_dtype() const {
    if (!uses_marks() || reduction.argmax == device::ArgmaxFormat::rank) return DType::u8;
    return reduction.argmax == device::ArgmaxFormat::entry64 ? DType::i64 : DType::i32;
  }
  [[nodiscard]] DType out_dtype() const {
    if (gradient()) return reduction.dtype;
    return term == device::Term::row && !slopes ? reduction.out_dtype : real_dtype();
  }

  // Bytes per element.
  [[nodiscard]] std::int64_t value_bytes() const { return bytes_of(reduction.dtype); }
  [[nodiscard]] std::int64_t result_bytes() const { return bytes_of(reduction.out_dtype); }
  [[nodiscard]] std::int64_t real_bytes() const { return bytes_of(real_dtype()); }
  [[nodiscard]] std::int64_t mark_bytes() const { return bytes_of(mark_dtype()); }
  [[nodiscard]] std::int64_t state_bytes() const {
    if (reducer() == device::ReducerKind::statistics) {
      return reduction.statistics.state_values(slopes) * real_bytes();
    }
    return device::state_bytes(reducer(), static_cast<int>(real_bytes()), 4);
  }
  /// All that one entry reads.
  [[nodiscard]] std::int64_t operand_bytes() const {
    return (reads_x() ? value_bytes() : 0) + (reads().dy() ? result_bytes() : 0) +
           (reads().y() ? result_bytes() : 0) + summary_rows() * real_bytes() +
           (term == device::Term::marked ? mark_bytes() : 0);
  }
};

}  // namespace shapejit::ops::gather
