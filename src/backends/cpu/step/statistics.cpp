#include "lockstep/ops/statistics.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>

#include "backends/cpu/threads.hpp"
#include "lockstep/device/kernel.hpp"
#include "lockstep/ops/loss.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/step/statistics.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/simd/vectors-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// The norm sets the clip factor, so all ranks must get the same bits, whatever their vectors' width. A double holds the
// square of a float exactly, and each element goes to the same one of a fixed number of sums.
double sum_squares(const float* values, int64_t count) {
  constexpr int64_t ways = 32;
  std::array<hn::Vec<Doubles>, ways / double_lanes> vectors;
  vectors.fill(hn::Zero(Doubles()));
  int64_t i = 0;
  for (; i + ways <= count; i += ways) {
    HWY_UNROLL(8)
    for (size_t part = 0; part < vectors.size(); ++part) {
      const auto wide = load_as_doubles(values + i + (part * double_lanes));
      vectors[part] = hn::MulAdd(wide, wide, vectors[part]);
    }
  }
  std::array<double, ways> sums;
  for (size_t part = 0; part < vectors.size(); ++part) hn::StoreU(vectors[part], Doubles(), &sums[part * double_lanes]);
  for (; i < count; ++i) sums[i % ways] += static_cast<double>(values[i]) * values[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

// Part of a tensor, for one thread.
struct Piece {
  size_t tensor;
  ops::Segment elements;
};

std::vector<Piece> cut_into_pieces(std::span<const ops::Segment> segments) {
  std::vector<Piece> pieces;
  for (size_t tensor = 0; tensor < segments.size(); ++tensor) {
    const auto [offset, size] = segments[tensor];
    for (int64_t done = 0; done < size; done += chunk_elements) {
      pieces.push_back({tensor, {.offset = offset + done, .size = std::min(chunk_elements, size - done)}});
    }
  }
  return pieces;
}

// Of `count` neighbouring units, at most a vector's, whose rows are `stride` apart.
void summarise(const ops::UnitStatistics& op, const float* x, int64_t rows, int64_t stride, int64_t count,
               ops::UnitSummary* summaries) {
  std::array<float, lanes> mins{};
  std::array<float, lanes> maxes{};
  std::array<uint32_t, lanes> live_counts{};
  for_each_vector(count, [&](int64_t, auto reach) {
    Vector min = splat(infinity);
    Vector max = splat(-infinity);
    hn::Vec<Words> live = hn::Zero(Words());
    for (int64_t row = 0; row < rows; ++row) {
      const Vector value = reach.load(x + (row * stride));
      min = hn::IfThenElse(value < min, value, min);
      max = hn::IfThenElse(value > max, value, max);
      const Mask is_live = hn::And(value > splat(op.live_above), value < splat(op.live_below));
      live += hn::IfThenElseZero(hn::RebindMask(Words(), is_live), hn::Set(Words(), 1));
    }
    hn::StoreU(min, Floats(), mins.data());
    hn::StoreU(max, Floats(), maxes.data());
    hn::StoreU(live, Words(), live_counts.data());
  });
  for (int64_t unit = 0; unit < count; ++unit) {
    const double fraction = live_counts[unit] / static_cast<double>(rows);
    summaries[unit] = {.min = mins[unit], .max = maxes[unit], .live_fraction = static_cast<float>(fraction)};
  }
}

}  // namespace

Kernel prepare_add_to_loss_sums(const KernelRequest& request) {
  return {.launch = [rows = request.inputs[0].shape[0]](Stream&, const KernelArguments& arguments) {
    const auto* terms = arguments.input<ops::LossTerm>(0);
    auto* totals = arguments.output<ops::LossSums>(0);
    *totals = std::accumulate(terms, terms + rows, *totals, [](ops::LossSums sum, const ops::LossTerm& term) {
      return ops::LossSums{sum.loss + term.loss, sum.targets + term.targets, sum.hits + term.hits,
                           sum.count + term.count, sum.nonfinite};
    });
  }};
}

Kernel prepare_check_finite(const KernelRequest& request) {
  return {.launch = [count = request.inputs[0].elements()](Stream&, const KernelArguments& arguments) {
    std::atomic<bool> nonfinite = false;
    parallel_for(count, chunk_elements, [&](int64_t begin, int64_t end) {
      if (!std::isfinite(largest_magnitude(arguments.input(0) + begin, end - begin))) nonfinite = true;
    });
    if (nonfinite) arguments.output<ops::LossSums>(0)->nonfinite = 1;
  }};
}

Kernel prepare_sum_squares(const KernelRequest& request) {
  const std::vector<Piece> pieces = cut_into_pieces(request.op_as<ops::SumSquares>().segments);
  const int64_t tensors = request.outputs[0].elements();
  const int64_t mean_piece = divide_up(request.inputs[0].elements(), std::max<int64_t>(std::ssize(pieces), 1));
  return {.workspace_bytes = pieces.size() * sizeof(double), .launch = [=](Stream&, const KernelArguments& arguments) {
            auto* piece_sums = static_cast<double*>(arguments.workspace);
            parallel_for_each(std::ssize(pieces), mean_piece, [&](int64_t piece) {
              const auto [offset, size] = pieces[piece].elements;
              piece_sums[piece] = sum_squares(arguments.input(0) + offset, size);
            });
            auto* sums = arguments.output<double>(0);
            std::fill_n(sums, tensors, 0);
            for (size_t piece = 0; piece < pieces.size(); ++piece) sums[pieces[piece].tensor] += piece_sums[piece];
          }};
}

Kernel prepare_unit_statistics(const KernelRequest& request) {
  const auto& op = request.op_as<ops::UnitStatistics>();
  const int64_t units = request.outputs[0].shape[0];
  const int64_t rows = request.inputs[0].elements() / units;
  return {.input_layouts = {request.inputs[0].shape.size() == 4 ? Layout::channels_last : Layout::row_major},
          .launch = [=](Stream&, const KernelArguments& arguments) {
            parallel_for(units, lanes, [&](int64_t begin, int64_t end) {
              summarise(op, arguments.input(0) + begin, rows, units, end - begin,
                        arguments.output<ops::UnitSummary>(0) + begin);
            });
          }};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(prepare_add_to_loss_sums, KernelRequest)
LOCKSTEP_DISPATCH(prepare_check_finite, KernelRequest)
LOCKSTEP_DISPATCH(prepare_sum_squares, KernelRequest)
LOCKSTEP_DISPATCH(prepare_unit_statistics, KernelRequest)
}  // namespace lockstep::cpu
#endif
