#include "segment/reference.hpp"

#include "support/values.hpp"

#include <cmath>
#include <limits>
#include <set>

namespace shapejit::test {
namespace {

using Entries = std::vector<std::int64_t>;

class Reference {
 public:
  Reference(const SegmentReduce& problem, const SegmentData& data)
      : problem_(problem), data_(data), width_(problem.width) {}

  SegmentTruth compute() {
    const SegmentSizes& sizes = data_.sizes;
    const auto results = static_cast<std::int64_t>(problem_.reduce.size());
    truth_.y = Sums(sizes.segments * results * width_);
    truth_.argmax.assign(truth_.y.values.size(), -1);
    truth_.dx = Sums(data_.x.size());
    truth_.dweights = Sums(sizes.entries * problem_.heads);
    truth_.entry_rows.assign(sizes.entries, -1);
    if (problem_.gradient == Gradient::uncoalesced) truth_.entry_dx = Sums(sizes.entries * width_);
    for (std::size_t index = 0; index < data_.old_dx.size(); ++index) {
      truth_.dx.add(index, data_.old_dx[index]);
    }

    std::vector<Entries> members(sizes.segments);
    std::set<std::int64_t> rows;
    std::set<std::int64_t> failed;
    for (std::int64_t entry = 0; entry < sizes.entries; ++entry) {
      const std::int64_t segment = data_.segment_of[entry];
      const std::int64_t row = row_of(entry);
      if (segment < 0 || segment >= sizes.segments || row == problem_.padding_index) continue;
      if (problem_.gather && (row < 0 || row >= sizes.rows)) {
        failed.insert(segment);
        continue;
      }
      members[segment].push_back(entry);
      rows.insert(row);
      truth_.entry_rows[entry] = static_cast<double>(row);
    }
    truth_.dx_rows.assign(rows.begin(), rows.end());

    for (std::int64_t segment = 0, out = 0; segment < sizes.segments; ++segment) {
      for (const Reduce reduce : problem_.reduce) {
        reduce_ = reduce;
        for (std::int64_t column = 0; column < width_; ++column, ++out) {
          if (failed.contains(segment)) {
            truth_.y.values[out] = std::numeric_limits<double>::quiet_NaN();
          } else if (reduce == Reduce::max || reduce == Reduce::min) {
            select(members[segment], out, column);
          } else if (reduce == Reduce::logsumexp) {
            log_sum_exp(members[segment], out, column);
          } else if (reduce == Reduce::var || reduce == Reduce::std) {
            variance(members[segment], out, column);
          } else {
            sum(members[segment], out, column);
          }
        }
      }
    }
    return truth_;
  }

 private:
  [[nodiscard]] std::int64_t row_of(std::int64_t entry) const {
    return problem_.gather ? data_.indices[entry] : entry;
  }
  [[nodiscard]] double dy_at(std::int64_t out) const {
    return data_.dy.empty() ? 0 : data_.dy[out];
  }

  [[nodiscard]] std::int64_t head_of(std::int64_t entry, std::int64_t column) const {
    return entry * problem_.heads + column / (width_ / problem_.heads);
  }
  /// As all but a lone sum take it.
  [[nodiscard]] double value_at(std::int64_t entry, std::int64_t column) const {
    const double x = data_.x[row_of(entry) * width_ + column];
    if (!problem_.weighted) return x;
    const DType dtype = problem_.out_dtype.value_or(problem_.dtype);
    return round_to(dtype, x * data_.weights[head_of(entry, column)]);
  }
  /// Passes on the gradient of that value. Its error may be that of a value `slack` larger.
  void flow(std::int64_t entry, std::int64_t column, long double gradient, long double slack = 0) {
    const auto add = [&](Sums& sums, std::int64_t at, double factor) {
      sums.add(at, static_cast<double>(gradient * factor));
      if (slack != 0) sums.magnitudes[at] += static_cast<double>(std::abs(slack * factor));
    };
    const std::int64_t in = row_of(entry) * width_ + column;
    const std::int64_t head = head_of(entry, column);
    add(truth_.dx, in, problem_.weighted ? data_.weights[head] : 1);
    add(truth_.dweights, head, data_.x[in]);
  }

  void sum(const Entries& entries, std::int64_t out, std::int64_t column) {
    const auto count = static_cast<double>(entries.size());
    const double divisor = reduce_ == Reduce::mean     ? count
                           : reduce_ == Reduce::sqrt_n ? std::sqrt(count)
                                                       : 1;
    if (problem_.initial) {
      truth_.y.add(out, *problem_.initial / std::max(divisor, 1.0));
    } else if (entries.empty() && reduce_ == Reduce::mean && problem_.empty == Empty::identity) {
      truth_.y.values[out] = std::numeric_limits<double>::quiet_NaN();
    }
    for (const std::int64_t entry : entries) {
      const double weight = problem_.weighted ? data_.weights[head_of(entry, column)] : 1;
      const double exact = data_.x[row_of(entry) * width_ + column] * weight;
      truth_.y.add(out, (problem_.reduce.size() == 1 ? exact : value_at(entry, column)) / divisor);
      flow(entry, column, dy_at(out) / divisor);
      if (problem_.gradient == Gradient::uncoalesced) {
        truth_.entry_dx.add(entry * width_ + column, dy_at(out) * weight / divisor);
      }
    }
  }

  void log_sum_exp(const Entries& entries, std::int64_t out, std::int64_t column) {
    long double sum = 0;
    for (const std::int64_t entry : entries) sum += std::exp(1.0L * value_at(entry, column));
    if (entries.empty() && problem_.empty == Empty::zero) return;
    truth_.y.add(out, static_cast<double>(std::log(sum)));
    truth_.y.magnitudes[out] = entries.empty() ? 0 : truth_.y.magnitudes[out] + 1;
    for (const std::int64_t entry : entries) {
      const long double share = std::exp(1.0L * value_at(entry, column)) / sum;
      flow(entry, column, dy_at(out) * share);
    }
  }

  void variance(const Entries& entries, std::int64_t out, std::int64_t column) {
    if (entries.empty()) {
      if (problem_.empty == Empty::identity) truth_.y.values[out] = std::nan("");
      return;
    }
    const auto count = static_cast<long double>(entries.size());
    const auto value_of = [&](std::int64_t entry) {
      return 1.0L * value_at(entry, column) - value_at(entries[0], column);
    };
    long double mean = 0;
    long double var = 0;
    for (const std::int64_t entry : entries) mean += value_of(entry) / count;
    for (const std::int64_t entry : entries) var += std::pow(value_of(entry) - mean, 2) / count;
    const long double spread = std::sqrt(var);
    truth_.y.add(out, static_cast<double>(reduce_ == Reduce::var ? var : spread));
    if (var == 0) return;
    const long double factor = dy_at(out) / count * (reduce_ == Reduce::var ? 2 : 1 / spread);
    for (const std::int64_t entry : entries) {
      flow(entry, column, factor * (value_of(entry) - mean), factor * spread);
    }
  }

  void select(const Entries& entries, std::int64_t out, std::int64_t column) {
    const double sign = reduce_ == Reduce::max ? 1 : -1;
    const auto value_of = [&](std::int64_t entry) { return value_at(entry, column); };
    std::int64_t winner = -1;
    for (const std::int64_t entry : entries) {
      if (std::isnan(value_of(entry))) {
        if (problem_.nan == Nan::propagate) winner = entry;
      } else if (winner < 0 || sign * value_of(entry) > sign * value_of(winner)) {
        winner = entry;
      }
    }
    if (problem_.initial && (winner < 0 || sign * *problem_.initial > sign * value_of(winner))) {
      truth_.y.values[out] = *problem_.initial;
      return;
    }
    if (winner < 0) {
      const double identity = -sign * std::numeric_limits<double>::infinity();
      truth_.y.values[out] = problem_.empty == Empty::identity ? identity : 0;
      return;
    }
    const double best = value_of(winner);
    truth_.y.values[out] = best;
    truth_.argmax[out] = static_cast<double>(winner);

    const Ties ties = problem_.reduce.size() > 1 || problem_.zero_ties || problem_.weighted
                          ? Ties::split
                          : problem_.ties;
    Entries tied;
    for (const std::int64_t entry : entries) {
      const bool equal =
          value_of(entry) == best || (std::isnan(best) && std::isnan(value_of(entry)));
      if (ties == Ties::first ? entry == winner : equal) tied.push_back(entry);
    }
    const double share =
        ties == Ties::split
            ? static_cast<double>(tied.size() + (problem_.zero_ties && best == 0 ? 1 : 0))
            : 1;
    for (const std::int64_t entry : tied) flow(entry, column, dy_at(out) / share);
  }

  const SegmentReduce& problem_;
  const SegmentData& data_;
  std::int64_t width_;
  Reduce reduce_ = Reduce::sum;  ///< The one that is being worked out.
  SegmentTruth truth_;
};

}  // namespace

SegmentTruth segment_reference(const SegmentReduce& problem, const SegmentData& data) {
  return Reference(problem, data).compute();
}

}  // namespace shapejit::test
