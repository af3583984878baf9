#include "backends/cpu/direct/direct.hpp"

#include "backends/cpu/direct/geometry.hpp"
#include "backends/cpu/threads.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/direct/direct.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/direct/gathered-inl.hpp"
#include "backends/cpu/simd/elements-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Whole tiles, and enough of them to pay for a pass over the weight or over its gradient.
constexpr int64_t correlation_pixels = 96;
constexpr int64_t gradient_pixels = 256;

// Deals the runs to the threads, and gives each run its group's source as padded fp32.
struct Sweep {
  Sweep(Geometry layout, const Input& image)
      : geometry(std::move(layout)),
        source(image),
        sample(geometry.source[1] * geometry.source[2] * geometry.source[3]),
        copies(source.precision != Precision::fp32 || geometry.padded_sample() != sample),
        padded_floats(copies ? round_up(geometry.group * geometry.padded_sample(), line_floats) : 0),
        shards(std::min<int64_t>(thread_count(), geometry.groups() * std::ssize(geometry.runs))) {}

  // Calls `visit(source, run, offset of the group's target)`. `padded` has room for `padded_floats`.
  template <typename Visit>
  void for_each_run(int64_t shard, const KernelArguments& arguments, float* padded, Visit visit) const {
    const int64_t runs = std::ssize(geometry.runs);
    const int64_t begin = geometry.groups() * runs * shard / shards;
    const int64_t target_group = geometry.group * geometry.target[1] * geometry.target[2] * geometry.target[3];
    std::fill_n(padded, padded_floats, 0.0F);
    for (int64_t item = begin; item < geometry.groups() * runs * (shard + 1) / shards; ++item) {
      const int64_t group = item / runs;
      const Elements images = source.in(arguments).from(group * geometry.group * sample);
      if (copies && (item == begin || item % runs == 0)) pad(images, geometry.samples_in(group), padded);
      Run run = geometry.runs[item % runs];
      const int64_t pixels =
          std::ssize(geometry.phases[run.phase].sources) / geometry.group * geometry.samples_in(group);
      run.count = std::min(run.count, pixels - run.first);
      if (run.count > 0) visit(copies ? padded : images.fp32(), run, group * target_group);
    }
  }

  void pad(Elements images, int64_t samples, float* padded) const {
    const int64_t height = geometry.source[2];
    const int64_t row_floats = sample / height;
    for (int64_t row = 0; row < samples * height; ++row) {
      const int64_t padded_row = (row / height * geometry.padded[0]) + geometry.margin[0] + (row % height);
      convert(images.from(row * row_floats),
              {padded + (((padded_row * geometry.padded[1]) + geometry.margin[1]) * geometry.source[1])}, row_floats);
    }
  }

  Geometry geometry;
  Input source;
  int64_t sample;
  bool copies;
  int64_t padded_floats;
  int64_t shards;
};

// A matrix for each phase, with a row for each of its terms, cut into row-major panels of a tile's width. The last may
// be narrower.
struct PackedWeight {
  PackedWeight(const Geometry& geometry, const WeightSteps& weight)
      : steps(weight), tile(steps.columns), panels(divide_up(steps.columns, tile.width)) {
    for (const Phase& phase : geometry.phases) {
      offsets.push_back(floats);
      floats += round_up(std::ssize(phase.terms) * panels * tile.width, line_floats);
    }
  }

  int64_t columns_in(int64_t panel) const { return std::min(tile.width, steps.columns - (panel * tile.width)); }
  Tile tile_of(int64_t panel) const { return Tile(columns_in(panel)); }
  int64_t offset_of(const Geometry& geometry, size_t phase, int64_t panel) const {
    return offsets[phase] + (panel * std::ssize(geometry.phases[phase].terms) * tile.width);
  }

  // Calls `visit(index of a packed row, index of its first element in the weight, count of columns)`, on all threads.
  template <typename Visit>
  void for_each_row(const Geometry& geometry, const Visit& visit) const {
    parallel_for_each(panels, floats / panels + 1, [&](int64_t panel) {
      for (size_t phase = 0; phase < offsets.size(); ++phase) {
        const std::vector<int64_t>& taps = geometry.phases[phase].taps;
        const int64_t first = offset_of(geometry, phase, panel);
        for (int64_t row = 0; row < steps.rows; ++row) {
          for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
            visit(first + (((tap * steps.rows) + row) * tile_of(panel).width),
                  steps.offset(row, panel * tile.width) + taps[tap], columns_in(panel));
          }
        }
      }
    });
  }

  WeightSteps steps;
  Tile tile;
  int64_t panels;
  int64_t floats = 0;
  std::vector<int64_t> offsets;
};

void pack(const Geometry& geometry, const PackedWeight& packed, Elements weight, float* to) {
  const int64_t step = packed.steps.offset(0, 1);
  packed.for_each_row(geometry, [=](int64_t row, int64_t first, int64_t columns) {
    for (int64_t column = 0; column < columns; ++column) to[row + column] = weight[first + (column * step)];
    std::fill(to + row + columns, to + row + round_up(columns, lanes), 0.0F);
  });
}

// One panel of channels, for a run of a phase's pixels.
struct Piece {
  const Phase& phase;
  Run run;
  const float* source;
  Tile tile;
  const float* weights;
  const float* bias;  ///< May be null.
  int64_t columns;
};

// `foresee(index)` is called before the sums that `put_at` will take there.
template <typename Foresee, typename Put>
HWY_FLATTEN void correlate_with(Piece piece, Foresee foresee, Put put_at) {
  const auto [phase, run, source, tile, weights, bias, columns] = piece;
  HWY_ALIGN Tile::Sums sums;
  for (int64_t first = run.first; first < run.first + run.count; first += tile.rows) {
    const int64_t rows = std::min(tile.rows, run.first + run.count - first);
    const int64_t* targets = &phase.targets[first];
    TermRange terms = phase.useful[first];
    for (int64_t row = 0; row < rows; ++row) {
      terms = {std::min(terms.begin, phase.useful[first + row].begin),
               std::max(terms.end, phase.useful[first + row].end)};
      for (int64_t column = 0; column < columns; column += line_floats) foresee(targets[row] + column);
    }
    tile.multiply({source, std::span(phase.sources).subspan(first, rows),
                   std::span(phase.terms).subspan(terms.begin, terms.end - terms.begin)},
                  weights + (terms.begin * tile.width), sums);
    for_each_vector(columns, [&, biases_at = bias, width = tile.width](int64_t column, auto reach) {
      const Vector biases = biases_at == nullptr ? zeros() : reach.load(biases_at + column);
      for (int64_t row = 0; row < rows; ++row) {
        put_at(reach, hn::Load(Floats(), &sums[(row * width) + column]) + biases, targets[row] + column);
      }
    });
  }
}

void correlate(const Piece& piece, int64_t offset, Destination to) {
  if (to.addend.data != nullptr || to.gate.data != nullptr) {
    const auto foresee = [=](int64_t index) {
      __builtin_prefetch(to.output.from(offset + index).data);
      if (to.addend.data != nullptr) __builtin_prefetch(to.addend.from(offset + index).data);
      if (to.gate.data != nullptr) __builtin_prefetch(to.gate.from(offset + index).data);
    };
    return correlate_with(piece, foresee,
                          [=](auto reach, Vector values, int64_t index) { put(reach, values, to, offset + index); });
  }
  // A first layer has so few terms that `put`'s questions would take longer than its sums.
  const float least = to.relu ? 0 : -infinity;
  const Elements output = to.output.from(offset);
  const auto store_as = [&](auto precision) {
    const auto foresee = [=](int64_t index) { __builtin_prefetch(Elements{output.data, precision}.from(index).data); };
    correlate_with(piece, foresee, [=](auto reach, Vector values, int64_t index) {
      store(reach, hn::IfThenZeroElse(values < splat(least), values), {output.data, precision}, index);
    });
  };
  if (output.precision == Precision::bf16) return store_as(std::integral_constant<Precision, Precision::bf16>());
  store_as(std::integral_constant<Precision, Precision::fp32>());
}

// (source, weight, optionally bias, then the epilogue's operands) → target
Kernel correlation(const KernelRequest& request, Geometry layout, const WeightSteps& steps) {
  const Sweep sweep(std::move(layout), Input(request, 0));
  const PackedWeight packed(sweep.geometry, steps);
  const Input weight(request, 1);
  const Epilogue epilogue(request, request.precision);
  const auto launch = [=, has_bias = request.op_inputs() > 2](Stream&, const KernelArguments& arguments) {
    auto* workspace = static_cast<float*>(arguments.workspace);
    pack(sweep.geometry, packed, weight.in(arguments), workspace);
    parallel_for(sweep.shards, 1, [&](int64_t shard, int64_t) {
      float* padded = workspace + packed.floats + (shard * sweep.padded_floats);
      sweep.for_each_run(shard, arguments, padded, [&](const float* source, Run run, int64_t target) {
        for (int64_t panel = 0; panel < packed.panels; ++panel) {
          const int64_t channel = panel * packed.tile.width;
          correlate({.phase = sweep.geometry.phases[run.phase],
                     .run = run,
                     .source = source,
                     .tile = packed.tile_of(panel),
                     .weights = workspace + packed.offset_of(sweep.geometry, run.phase, panel),
                     .bias = has_bias ? arguments.input(2) + channel : nullptr,
                     .columns = packed.columns_in(panel)},
                    target + channel, epilogue.in(arguments));
        }
      });
    });
  };
  return {.workspace_bytes = (packed.floats + (sweep.shards * sweep.padded_floats)) * sizeof(float), .launch = launch};
}

// Adds the terms of the pixels of `left` to one panel of the weight's gradient.
void add_gradient(Tile tile, Gathered left, const float* right, float* total) {
  HWY_ALIGN Tile::Sums sums;
  while (!left.rows.empty()) {
    tile.multiply(left, right, sums);
    const int64_t rows = std::min(tile.rows, std::ssize(left.rows));
    for (int64_t i = 0; i < rows * tile.width; i += lanes, total += lanes) {
      hn::Store(hn::Load(Floats(), total) + hn::Load(Floats(), &sums[i]), Floats(), total);
    }
    left.rows = left.rows.subspan(rows);
  }
}

// Copies `columns` channels of `count` pixels into rows of `width`.
void copy_panel(Elements from, int64_t channels, int64_t count, int64_t columns, int64_t width, float* to) {
  for_each_vector(columns, [=](int64_t column, auto reach) {
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      hn::Store(load(reach, from, (pixel * channels) + column), Floats(), to + (pixel * width) + column);
    }
  });
}

}  // namespace

Kernel direct_forward(const ConvolutionRequest& request) {
  return correlation(request, Geometry::forward(request.shape, correlation_pixels), request.shape.forward_steps());
}

Kernel direct_input_gradient(const ConvolutionRequest& request) {
  return correlation(request, Geometry::backward(request.shape, correlation_pixels), request.shape.backward_steps());
}

// The same product as the forward pass's, with the two tables exchanged. Each thread has sums of its own.
Kernel direct_weight_gradient(const ConvolutionRequest& request) {
  const Sweep sweep(Geometry::forward(request.shape, gradient_pixels), Input(request, 1));
  const PackedWeight packed(sweep.geometry, request.shape.forward_steps());
  const Input dy(request, 0);
  const int64_t floats_each = packed.floats + sweep.padded_floats;
  const auto launch = [=, elements = request.outputs[0].elements()](Stream&, const KernelArguments& arguments) {
    auto* workspace = static_cast<float*>(arguments.workspace);
    const Phase& phase = sweep.geometry.phases.front();
    parallel_for(sweep.shards, 1, [&](int64_t shard, int64_t) {
      float* sums = workspace + (shard * floats_each);
      std::fill_n(sums, packed.floats, 0.0F);
      HWY_ALIGN std::array<float, gradient_pixels * Tile::widest> gradients{};
      sweep.for_each_run(shard, arguments, sums + packed.floats, [&](const float* x, Run run, int64_t target) {
        for (int64_t panel = 0; panel < packed.panels; ++panel) {
          copy_panel(dy.in(arguments).from(target + phase.targets[run.first] + (panel * packed.tile.width)),
                     packed.steps.columns, run.count, packed.columns_in(panel), packed.tile_of(panel).width,
                     gradients.data());
          add_gradient(packed.tile_of(panel), {x, phase.terms, std::span(phase.sources).subspan(run.first, run.count)},
                       gradients.data(), sums + packed.offset_of(sweep.geometry, 0, panel));
        }
      });
    });

    float* dweight = arguments.output(0);
    if (std::ssize(phase.taps) < packed.steps.taps) std::fill_n(dweight, elements, 0.0F);
    packed.for_each_row(sweep.geometry,
                        [&, step = packed.steps.offset(0, 1)](int64_t row, int64_t first, int64_t columns) {
                          for (int64_t column = 0; column < columns; ++column) {
                            float sum = 0;
                            for (int64_t shard = 0; shard < sweep.shards; ++shard)
                              sum += workspace[(shard * floats_each) + row + column];
                            dweight[first + (column * step)] = sum;
                          }
                        });
  };
  return {.workspace_bytes = sweep.shards * floats_each * sizeof(float), .launch = launch};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(direct_forward, ConvolutionRequest)
LOCKSTEP_DISPATCH(direct_input_gradient, ConvolutionRequest)
LOCKSTEP_DISPATCH(direct_weight_gradient, ConvolutionRequest)
}  // namespace lockstep::cpu
#endif
