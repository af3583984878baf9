#include "backends/cpu/winograd/winograd.hpp"

#include <algorithm>
#include <utility>

#include "backends/cpu/threads.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/winograd/winograd.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/winograd/tiles-inl.hpp"
#include "backends/cpu/winograd/weights-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

template <typename Visit>
void for_each_panel(int64_t channels, const Visit& visit) {
  parallel_for(channels, panel_width, [&](int64_t begin, int64_t end) { visit(Range{begin, end - begin}); });
}

// Of the tiles' points and the weight's, the smaller are made once for all threads. The larger go through the cache
// piece by piece: batches of tiles, or panels of the weight. Each thread has a fixed shard of the pieces.
struct Division {
  Division(Scheme scheme, const Shape& output, const WeightSteps& weight)
      : points(scheme.points()),
        tiles(scheme.tiles(output)),
        columns(weight.columns),
        by_panels(tiles <= columns * thread_count() && columns >= panel_width * thread_count()),
        // A batch's points should stay in the cache. If the weight's cannot, each pass over them should serve more.
        piece_tiles(by_panels ? tiles : (weight.rows * columns <= 64 * 64 ? 48 : 128)),
        piece_columns(by_panels ? panel_width : columns),
        shards(by_panels ? thread_count() : std::min<int64_t>(thread_count(), divide_up(tiles, least_tiles))) {}

  // Calls `visit(tiles, columns)`.
  template <typename Visit>
  void for_each_piece(int64_t shard, Visit visit) const {
    const int64_t items = by_panels ? divide_up(columns, panel_width) : tiles;
    const int64_t end = items * (shard + 1) / shards;
    for (int64_t first = items * shard / shards; first < end; first += by_panels ? 1 : piece_tiles) {
      visit(by_panels ? Range{0, tiles} : Range{first, std::min(piece_tiles, end - first)},
            by_panels ? Range::piece(first, panel_width, columns) : Range{0, columns});
    }
  }

  Place common(int64_t rows, int64_t width) { return {points, rows, width, common_floats}; }
  Place own(int64_t rows, int64_t width) { return {points, rows, width, floats_each}; }
  size_t workspace_bytes() const { return (common_floats + (shards * floats_each)) * sizeof(float); }
  float* part_of(float* workspace, int64_t shard) const { return workspace + common_floats + (shard * floats_each); }

  int64_t points;
  int64_t tiles;
  int64_t columns;
  bool by_panels;
  int64_t piece_tiles;
  int64_t piece_columns;
  int64_t shards;
  int64_t common_floats = 0;
  int64_t floats_each = 0;
};

// (source, weight, optionally bias, then the epilogue's operands) → target
Kernel correlation(const ConvolutionRequest& request, ops::Extent padding, WeightSteps steps, bool flipped) {
  const Shape& to = request.outputs[0].shape;
  const Scheme scheme = winograd_scheme(request.shape, request.precision).value();
  const Squares source = Squares::of_input(scheme, request.inputs[0].shape, to, padding);
  const Squares target = Squares::of_output(scheme, to);
  Division work(scheme, to, steps);
  const Place weight_place =
      work.by_panels ? work.own(steps.rows, panel_width) : work.common(steps.rows, steps.columns);
  const Place source_place =
      work.by_panels ? work.common(work.tiles, steps.rows) : work.own(work.piece_tiles, steps.rows);
  const Place target_place = work.own(work.piece_tiles, work.piece_columns);
  const Products products(request.precision);
  const Input image(request, 0);
  const Epilogue epilogue(request, request.precision);

  const auto launch = [=, has_bias = request.op_inputs() > 2](Stream&, const KernelArguments& arguments) {
    const auto make_sources = [&](Range tiles, Range channels, Points points) {
      source.read(image.in(arguments), tiles, channels, points);
      products.ready_left(points, tiles.count, channels.count);
    };
    const auto make_weights = [&](Range panel, Points points) {
      with_transforms(scheme,
                      [&](auto by) { weight_to_points(by, steps, flipped, arguments.input(1), panel, points); });
      products.ready_right(points, steps.rows, panel.count);
    };
    auto* workspace = static_cast<float*>(arguments.workspace);
    const Points common = (work.by_panels ? source_place : weight_place).in(workspace);
    for_each_panel(work.by_panels ? steps.rows : steps.columns, [&](Range panel) {
      work.by_panels ? make_sources({0, work.tiles}, panel, common.from(panel))
                     : make_weights(panel, common.from(panel));
    });
    parallel_for(work.shards, 1, [&](int64_t shard, int64_t) {
      const Points own = (work.by_panels ? weight_place : source_place).in(work.part_of(workspace, shard));
      const Points targets = target_place.in(work.part_of(workspace, shard));
      work.for_each_piece(shard, [&](Range tiles, Range columns) {
        work.by_panels ? make_weights(columns, own) : make_sources(tiles, {0, steps.rows}, own);
        products.multiply(work.by_panels ? common : own, work.by_panels ? own : common, targets,
                          {.rows = tiles.count, .depth = steps.rows, .columns = columns.count});
        target.write(targets, has_bias ? arguments.input(2) : nullptr, tiles, columns, epilogue.in(arguments));
      });
    });
  };
  return {.workspace_bytes = work.workspace_bytes(), .launch = launch};
}

}  // namespace

Kernel winograd_forward(const ConvolutionRequest& request) {
  return correlation(request, request.shape.convolution.window.padding, request.shape.forward_steps(), false);
}

// It is a convolution of dy with the weight turned round.
Kernel winograd_input_gradient(const ConvolutionRequest& request) {
  const ops::Window& window = request.shape.convolution.window;
  return correlation(request, {window.size[0] - 1 - window.padding[0], window.size[1] - 1 - window.padding[1]},
                     request.shape.backward_steps(), true);
}

Kernel winograd_weight_gradient(const ConvolutionRequest& request) {
  const ConvolutionShape& shape = request.shape;
  const WeightSteps steps = shape.forward_steps();
  const Scheme scheme = winograd_scheme(shape, request.precision).value();
  const Squares x = Squares::of_input(scheme, shape.x, shape.y, shape.convolution.window.padding);
  const Squares dy = Squares::of_output(scheme, shape.y);
  Division work(scheme, shape.y, steps);
  const Place sum_place = work.own(steps.rows, work.piece_columns);
  const Place x_place = work.by_panels ? work.common(work.tiles, steps.rows) : work.own(work.piece_tiles, steps.rows);
  const Place dy_place = work.own(work.piece_tiles, work.piece_columns);
  const Products products(request.precision);
  const Input dy_input(request, 0);
  const Input x_input(request, 1);

  const auto launch = [=](Stream&, const KernelArguments& arguments) {
    const auto make_inputs = [&](Range tiles, Range channels, Points points) {
      x.read(x_input.in(arguments), tiles, channels, points);
      products.ready_transposed(points, tiles.count, channels.count);
    };
    const auto deliver = [&](Points sums, int64_t copies, Range panel) {
      with_transforms(scheme, [&](auto by) {
        points_to_weight(by, steps, sums, copies, work.floats_each, panel, arguments.output(0));
      });
    };
    auto* workspace = static_cast<float*>(arguments.workspace);
    if (work.by_panels) {
      for_each_panel(steps.rows,
                     [&](Range panel) { make_inputs({0, work.tiles}, panel, x_place.in(workspace).from(panel)); });
    }
    parallel_for(work.shards, 1, [&](int64_t shard, int64_t) {
      float* own = work.part_of(workspace, shard);
      const Points sums = sum_place.in(own);
      const Points inputs = x_place.in(work.by_panels ? workspace : own);
      const Points gradients = dy_place.in(own);
      bool is_first = true;
      work.for_each_piece(shard, [&](Range tiles, Range columns) {
        if (std::exchange(is_first, work.by_panels)) std::fill_n(sums.first.data, sums.count * sums.step, 0.0F);
        if (!work.by_panels) make_inputs(tiles, {0, steps.rows}, inputs);
        dy.read(dy_input.in(arguments), tiles, columns, gradients);
        products.ready_transposed(gradients, tiles.count, columns.count);
        products.add_transposed(inputs, gradients, sums,
                                {.rows = steps.rows, .depth = tiles.count, .columns = columns.count});
        if (work.by_panels) deliver(sums, 1, columns);
      });
    });
    if (work.by_panels) return;
    for_each_panel(steps.columns, [&](Range panel) {
      deliver(sum_place.in(work.part_of(workspace, 0)).from(panel), work.shards, panel);
    });
  };
  return {.workspace_bytes = work.workspace_bytes(), .launch = launch};
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
LOCKSTEP_DISPATCH(winograd_forward, ConvolutionRequest)
LOCKSTEP_DISPATCH(winograd_input_gradient, ConvolutionRequest)
LOCKSTEP_DISPATCH(winograd_weight_gradient, ConvolutionRequest)
}  // namespace lockstep::cpu
#endif
