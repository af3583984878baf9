#include "backends/cpu/direct/paired.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "backends/cpu/direct/geometry.hpp"
#include "backends/cpu/gemm/pair_product.hpp"
#include "backends/cpu/simd/column_sums.hpp"
#include "backends/cpu/threads.hpp"

namespace lockstep::cpu {
namespace {

// Runs play no part here, so their size only has to keep their list short.
constexpr int64_t run_pixels = 256;

// The source with its margin of zeros, at the start of the workspace. One without a margin is read where it lies.
class PaddedSource {
 public:
  PaddedSource(const Geometry& geometry, const Input& source)
      : source_(source),
        samples_(geometry.source[0]),
        height_(geometry.source[2]),
        rows_above_(geometry.margin[0]),
        padded_height_(geometry.padded[0]) {
    const int64_t pixel_bytes = Elements{.precision = source.precision}.bytes_of(geometry.source[1]);
    row_bytes_ = geometry.source[3] * pixel_bytes;
    left_bytes_ = geometry.margin[1] * pixel_bytes;
    padded_row_bytes_ = geometry.padded[1] * pixel_bytes;
  }

  size_t bytes() const {
    const bool has_margin = padded_height_ != height_ || padded_row_bytes_ != row_bytes_;
    return has_margin ? round_up<size_t>(samples_ * padded_height_ * padded_row_bytes_, buffer_alignment) : 0;
  }

  Elements make(const KernelArguments& arguments) const {
    if (bytes() == 0) return source_.in(arguments);
    const auto* from = static_cast<const std::byte*>(source_.in(arguments).data);
    parallel_for_each(samples_ * padded_height_, padded_row_bytes_, [&](int64_t index) {
      std::byte* to = static_cast<std::byte*>(arguments.workspace) + (index * padded_row_bytes_);
      const int64_t row = (index % padded_height_) - rows_above_;
      std::byte* rest = to;
      if (row >= 0 && row < height_) {
        std::memset(to, 0, left_bytes_);
        std::memcpy(to + left_bytes_, from + (((index / padded_height_ * height_) + row) * row_bytes_), row_bytes_);
        rest += left_bytes_ + row_bytes_;
      }
      std::memset(rest, 0, to + padded_row_bytes_ - rest);
    });
    return {arguments.workspace, source_.precision};
  }

  std::byte* rest_of_workspace(const KernelArguments& arguments) const {
    return static_cast<std::byte*>(arguments.workspace) + bytes();
  }

 private:
  Input source_;
  int64_t samples_;
  int64_t height_;
  int64_t rows_above_;
  int64_t padded_height_;
  int64_t row_bytes_;
  int64_t left_bytes_;
  int64_t padded_row_bytes_;
};

// A row for each of a phase's pixels, with the channels of its taps in the order in which they lie in the source.
FactorRows windows_of(const Geometry& geometry, const Phase& phase, bool along_depth) {
  FactorRows rows{.starts = {geometry.group * geometry.padded_sample(), phase.sources}, .along_depth = along_depth};
  std::vector<int64_t> terms = phase.terms;
  std::ranges::sort(terms);
  for (const int64_t term : terms) {
    const bool goes_on = !rows.pieces.empty() && rows.pieces.back().first + rows.pieces.back().count == term;
    if (!goes_on) rows.pieces.push_back({term, 0});
    ++rows.pieces.back().count;
  }
  return rows;
}

int64_t pixels_of(const Geometry& geometry, const Phase& phase) {
  return std::ssize(phase.sources) / geometry.group * geometry.source[0];
}

// (source, weight, optionally bias, then the epilogue's operands) → target
template <typename WeightRows>
Kernel correlation(const KernelRequest& request, const Geometry& geometry, const WeightRows& weight_rows_for) {
  const PaddedSource source(geometry, Input(request, 0));
  const Input weight(request, 1);
  const Epilogue epilogue(request, Precision::bf16);
  const Shape& target = geometry.target;
  std::vector<PairProduct> products;
  size_t scratch_bytes = 0;
  for (const Phase& phase : geometry.phases) {
    products.emplace_back(
        PairProduct::Problem{.size = {pixels_of(geometry, phase), std::ssize(phase.terms), target[1]},
                             .left = windows_of(geometry, phase, true),
                             .right = weight_rows_for(phase),
                             .result = {geometry.group * target[1] * target[2] * target[3], phase.targets},
                             .result_precision = Precision::bf16});
    scratch_bytes = std::max(scratch_bytes, products.back().workspace_bytes());
  }
  return {.workspace_bytes = source.bytes() + scratch_bytes,
          .launch = [=, has_bias = request.op_inputs() > 2](Stream&, const KernelArguments& arguments) {
            const PairProduct::Operands operands{.left = source.make(arguments),
                                                 .right = weight.in(arguments),
                                                 .bias = has_bias ? arguments.input(2) : nullptr,
                                                 .result = epilogue.in(arguments)};
            for (const PairProduct& product : products) product.run(operands, source.rest_of_workspace(arguments));
          }};
}

}  // namespace

bool uses_every_tap(const ConvolutionShape& shape) {
  return std::ssize(Geometry::forward(shape, run_pixels).phases.front().taps) == shape.taps();
}

Kernel paired_forward(const ConvolutionRequest& request) {
  return correlation(request, Geometry::forward(request.shape, run_pixels),
                     [](const Phase& phase) { return FactorRows::dense(std::ssize(phase.terms), true); });
}

// The later a tap lies in the window, the earlier its pixel lies in dy.
Kernel paired_input_gradient(const ConvolutionRequest& request) {
  const ConvolutionShape& shape = request.shape;
  return correlation(request, Geometry::backward(shape, run_pixels), [&](const Phase& phase) {
    if (phase.taps.empty()) return FactorRows::dense(shape.x[1], false);
    FactorRows rows{.starts = {.step = 0, .pattern = {}}, .pieces = {{0, shape.x[1]}}, .along_depth = false};
    for (const int64_t tap : std::views::reverse(phase.taps)) {
      for (int64_t output = 0; output < shape.y[1]; ++output) {
        rows.starts.pattern.push_back(((output * shape.taps()) + tap) * shape.x[1]);
      }
    }
    return rows;
  });
}

// A small weight has too few tiles for the threads, which would also each copy a whole factor. So they split the
// samples instead, and their sums are added afterwards.
Kernel paired_weight_gradient(const ConvolutionRequest& request) {
  const Geometry geometry = Geometry::forward(request.shape, run_pixels);
  const Phase& phase = geometry.phases.front();
  const PaddedSource x(geometry, Input(request, 1));
  const Input dy(request, 0);
  const Shape y = request.shape.y;
  const int64_t terms = std::ssize(phase.terms);
  const bool by_samples = pixels_of(geometry, phase) >= terms * thread_count();
  const int64_t shards = by_samples ? std::min<int64_t>(y[0], thread_count()) : 1;
  const auto first_sample = [samples = y[0], shards](int64_t shard) { return samples * shard / shards; };

  std::vector<PairProduct> products;
  size_t scratch_bytes = 0;
  for (int64_t shard = 0; shard < shards; ++shard) {
    const ComputeScope planning(shards > 1 ? 1 : thread_count());
    const int64_t pixels = (first_sample(shard + 1) - first_sample(shard)) * y[2] * y[3];
    products.emplace_back(PairProduct::Problem{.size = {y[1], pixels, terms},
                                               .left = FactorRows::dense(y[1], false),
                                               .right = windows_of(geometry, phase, false),
                                               .result = {terms},
                                               .result_precision = Precision::fp32});
    scratch_bytes = std::max(scratch_bytes, products.back().workspace_bytes());
  }
  const int64_t elements = y[1] * terms;
  const int64_t sum_floats = shards == 1 ? 0 : (shards * elements) + column_sums_scratch(shards, elements);

  const auto launch = [=, x_sample = geometry.padded_sample()](Stream&, const KernelArguments& arguments) {
    const Elements padded = x.make(arguments);
    std::byte* scratch = x.rest_of_workspace(arguments);
    float* sums = shards == 1 ? arguments.output(0) : reinterpret_cast<float*>(scratch + (shards * scratch_bytes));
    parallel_for(shards, 1, [&](int64_t shard, int64_t) {
      products[shard].run({.left = dy.in(arguments).from(first_sample(shard) * y[1] * y[2] * y[3]),
                           .right = padded.from(first_sample(shard) * x_sample),
                           .result = {{sums + (shard * elements)}}},
                          scratch + (shard * scratch_bytes));
    });
    if (shards > 1) sum_columns({sums}, shards, elements, sums + (shards * elements), arguments.output(0));
  };
  return {.output_layouts = {Layout::channels_last},
          .workspace_bytes = x.bytes() + (shards * scratch_bytes) + (sum_floats * sizeof(float)),
          .launch = launch};
}

}  // namespace lockstep::cpu
