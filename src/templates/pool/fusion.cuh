#pragma once

// A problem's `before` and `after`, as the Source and the Sink of any pooling kernel, and their
// derivatives. A thread has one for its `Lanes` neighbours. Whatever an expression or a slope does
// not use is still read here, and left to the compiler to drop.

#include "common/dual.cuh"
#include "pool/reduction.cuh"

namespace shapejit::device::pool {

template <class Config, int Lanes, Along Way>
class Fusion {
  using T = typename Config::T;
  using I = typename Config::Index;
  using C = Compute<T>;
  using Number = shapejit_expression::Number;
  static constexpr FusionOptions options = Config::fusion;
  static constexpr int planes = Way == Along::width ? 1 : Lanes;
  static constexpr int room = greater(options.operands, 1);

  /// The expressions' variables are the operands, and then these.
  static constexpr int x_slot = options.operands;
  static constexpr int y_slot = x_slot + 1;
  static constexpr int before_slot = x_slot + 2;
  struct Variables {
    C at[x_slot + 3];
  };

 public:
  using Tap = Conditional<options.selects, T, C>;
  using Pooled = Conditional<options.averages, C, T>;
  using Values = Vector<C, Lanes>;

  /// Of the gradients of broadcast operands, for each plane.
  struct Sums {
    C at[room][planes];
  };

  /// What `before` reads of some inputs.
  template <int N>
  struct Inputs {
    Vector<T, N> x;
    Vector<T, N> operands[room];
  };

  /// The lanes whose bits are not `present` lie outside the tensors.
  SHAPEJIT_DEVICE Fusion(const Params& params, const Geometry& geometry, const Place<I>& place,
                         u32 present = ~0U)
      : params_(params), geometry_(geometry), present_(present) {
    const I plane =
        (place.group * I(geometry.outer.count) + place.outer) * I(geometry.inner.count) +
        place.inner;
#pragma unroll
    for (int operand = 0; operand < options.operands; ++operand) {
      const Per per = options.per(operand);
      const C* const values = static_cast<const C*>(params.fusion.operands[operand]);
      if (!is_broadcast(per)) continue;
      if (per != Per::scalar && Way == Along::inner && geometry.inner.count > 1) {
        held_[operand] = load_constant<planes>(values + (per == Per::plane ? plane : place.inner));
      } else {
        held_[operand] = Vector<C, planes>::of([&](int lane) {
          I number = plane + lane;
          const I index = per == Per::channel ? take(number, channels(params)) : number;
          return load_constant<1>(values + (per == Per::scalar ? 0 : index))[0];
        });
      }
    }
  }

  static SHAPEJIT_DEVICE i64 channels(const Params& params) {
    return Config::channels == at_launch ? params.fusion.channels : Config::channels;
  }

  /// The lanes from an offset in a tensor that is laid out as x, or else as y.
  template <class E, int N = Lanes>
  SHAPEJIT_DEVICE Vector<E, N> read(const void* tensor, I offset, bool like_x) const {
    const E* const first = static_cast<const E*>(tensor) + offset;
    if (N == 1 || is_vector(like_x)) return load_constant<N>(first);
    return Vector<E, N>::of([&](int lane) {
      return has(lane) ? load_constant<1>(first + lane * step(like_x)).raw(0) : E{};
    });
  }

  template <int N>
  SHAPEJIT_DEVICE Inputs<N> inputs_at(I offset, const Vector<T, N>& x) const {
    Inputs<N> inputs{x, {}};
#pragma unroll
    for (int operand = 0; operand < options.operands; ++operand) {
      if (options.per(operand) != Per::input) continue;
      inputs.operands[operand] = read<T, N>(params_.fusion.operands[operand], offset, true);
    }
    return inputs;
  }

  template <int N = 1, bool Once = false>
  SHAPEJIT_DEVICE Inputs<N> load(I offset) const {
    const T* const from = static_cast<const T*>(params_.x) + offset;
    return inputs_at(offset, Once ? load_fresh<N, true>(from) : load_constant<N>(from));
  }

  template <int N>
  SHAPEJIT_DEVICE Vector<Tap, N> decode(const Inputs<N>& inputs) const {
    return Vector<Tap, N>::of([&](int lane) { return before(variables(inputs, lane)).value; });
  }

  /// Where `after` names it, x at an output's own place.
  SHAPEJIT_DEVICE Vector<T, Lanes> x_beside(const Place<I>& output) const {
    if constexpr (!options.after_reads_input) return {};
    return read<T>(params_.x, output.x_offset(geometry_), true);
  }

  /// Hands `after` of the results `pooled(lane)` to `y`, and keeps them for a backward pass.
  template <class Where>
  SHAPEJIT_DEVICE void put(const Where& y, bool writes_y, const Place<I>& output,
                           const Vector<T, Lanes>& x, const auto& pooled) const {
    const auto rounded = Vector<Pooled, Lanes>::of(pooled);
    if (writes_y) {
      const Outputs outputs = outputs_at(output, x, rounded);
      Store<false>{}.put(y, [&](int lane) { return after(variables(outputs, lane)).value; });
    }
    if constexpr (options.needs_pooled) {
      void* const kept = params_.fusion.pooled;
      if (kept != nullptr) write(kept, output.y_offset(geometry_), false, rounded);
    }
  }

  /// The gradient of the pool's own results.
  SHAPEJIT_DEVICE Values through_after(const Place<I>& output, const Vector<T, Lanes>& dy) const {
    const Outputs outputs = kept_outputs(output, x_beside(output));
    return Values::of(
        [&](int lane) { return after(variables(outputs, lane), y_slot).times(dy[lane]); });
  }

  /// Where `after` names an input, dy at that input's own place.
  SHAPEJIT_DEVICE Vector<T, Lanes> dy_beside(const Place<I>& input) const {
    if constexpr (!options.after_reads_input) return {};
    return read<T>(params_.dy, input.y_offset(geometry_), false);
  }

  /// The gradient of x, from that which each lane `received` as a tap. It writes those of the
  /// operands per input, and adds to the `sums` if there are any.
  SHAPEJIT_DEVICE Values through_before(const Place<I>& input, Vector<T, Lanes> x,
                                        const Vector<T, Lanes>& dy, const Values& received,
                                        Sums* sums) const {
    if constexpr (!options.has_before) x = x_beside(input);
    const I offset = input.x_offset(geometry_);
    Outputs both{inputs_at(offset, x)};
    if constexpr (options.after_reads_input) both = kept_outputs(input, x);
    const auto gradient = [&](int variable, bool directly_too) {
      return Values::of([&](int lane) {
        const Variables values = variables(both, lane);
        const auto directly = [&](int of) {
          return options.after_reads_input ? after(values, of).times(dy[lane]) : -0.0F;
        };
        const C through = before(values, variable).times(received[lane] + directly(before_slot));
        return directly_too ? through + directly(variable) : through;
      });
    };
#pragma unroll
    for (int operand = 0; operand < options.operands; ++operand) {
      const Per per = options.per(operand);
      if (per == Per::input) write_gradient(operand, offset, gradient(operand, true));
      if constexpr (SumsPlanes<Config>) {
        if (is_broadcast(per)) add(*sums, operand, gradient(operand, false));
      }
    }
    return gradient(x_slot, true);
  }

  /// What `after` itself gives to the gradients of the operands that are not per input.
  SHAPEJIT_DEVICE void after_operands(const Place<I>& output, Sums& sums) const {
    const I offset = output.y_offset(geometry_);
    const Outputs outputs = kept_outputs(output, x_beside(output));
    const auto dy = read<T>(params_.dy, offset, false);
#pragma unroll
    for (int operand = 0; operand < options.operands; ++operand) {
      const Values gradient = Values::of(
          [&](int lane) { return after(variables(outputs, lane), operand).times(dy[lane]); });
      if (options.per(operand) == Per::output) write_gradient(operand, offset, gradient);
      if (is_broadcast(options.per(operand))) add(sums, operand, gradient);
    }
  }

 private:
  /// What `after` reads of some outputs. The operands per output stand among those per input.
  struct Outputs {
    Inputs<Lanes> inputs;
    Vector<Pooled, Lanes> pooled;
  };

  SHAPEJIT_DEVICE Outputs outputs_at(const Place<I>& output, const Vector<T, Lanes>& x,
                                     const Vector<Pooled, Lanes>& pooled) const {
    Outputs outputs{{}, pooled};
    if constexpr (options.after_reads_input) {
      outputs.inputs = inputs_at(output.x_offset(geometry_), x);
    }
#pragma unroll
    for (int operand = 0; operand < options.operands; ++operand) {
      if (options.per(operand) != Per::output) continue;
      outputs.inputs.operands[operand] =
          read<T>(params_.fusion.operands[operand], output.y_offset(geometry_), false);
    }
    return outputs;
  }

  SHAPEJIT_DEVICE Outputs kept_outputs(const Place<I>& output, const Vector<T, Lanes>& x) const {
    if constexpr (!options.needs_pooled) return outputs_at(output, x, {});
    return outputs_at(output, x,
                      read<Pooled>(params_.fusion.pooled, output.y_offset(geometry_), false));
  }

  template <int N>
  SHAPEJIT_DEVICE Variables variables(const Inputs<N>& inputs, int lane) const {
    Variables values{};
#pragma unroll
    for (int operand = 0; operand < options.operands; ++operand) {
      values.at[operand] = is_broadcast(options.per(operand)) ? held_[operand][lane % planes]
                                                              : inputs.operands[operand][lane];
    }
    values.at[x_slot] = inputs.x[lane];
    return values;
  }

  SHAPEJIT_DEVICE Variables variables(const Outputs& outputs, int lane) const {
    Variables values = variables(outputs.inputs, lane);
    values.at[y_slot] = outputs.pooled[lane];
    if constexpr (options.after_reads_input) {
      values.at[before_slot] = convert<C>(convert<Tap>(before(values).value));
    }
    return values;
  }

  /// With the slope along one variable.
  static SHAPEJIT_DEVICE Number before(const Variables& values, int variable = -1) {
    return Config::Expressions::before(values.at, variable);
  }
  static SHAPEJIT_DEVICE Number after(const Variables& values, int variable = -1) {
    return Config::Expressions::after(values.at, variable);
  }

  SHAPEJIT_DEVICE bool has(int lane) const { return Way != Along::width || (present_ >> lane & 1); }

  SHAPEJIT_DEVICE bool is_vector(bool like_x) const {
    return Way == Along::inner || (Way == Along::width && like_x && has(0) && has(Lanes - 1));
  }

  SHAPEJIT_DEVICE I step(bool like_x) const {
    if (Way == Along::outer) return like_x ? geometry_.outer.x_stride : geometry_.outer.y_stride;
    return like_x ? 1 : geometry_.axes[2].y_stride;
  }

  template <class E>
  SHAPEJIT_DEVICE void write(void* tensor, I offset, bool like_x,
                             const Vector<E, Lanes>& vector) const {
    E* const first = static_cast<E*>(tensor) + offset;
    if (is_vector(like_x)) return store(first, vector);
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (has(lane)) first[lane * step(like_x)] = vector.raw(lane);
    }
  }

  SHAPEJIT_DEVICE void write_gradient(int operand, I offset, const Values& gradient) const {
    void* const tensor = params_.fusion.gradients[operand];
    if (tensor == nullptr) return;
    write(tensor, offset, options.per(operand) == Per::input,
          Vector<T, Lanes>::of([&](int lane) { return gradient[lane]; }));
  }

  SHAPEJIT_DEVICE void add(Sums& sums, int operand, const Values& gradient) const {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      if (has(lane)) sums.at[operand][lane % planes] += gradient[lane];
    }
  }

  const Params& params_;
  const Geometry& geometry_;
  u32 present_;
  Vector<C, planes> held_[room]{};
};

}  // namespace shapejit::device::pool
