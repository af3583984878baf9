#include "backends/cpu/gemm/pair_product.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "backends/cpu/threads.hpp"
#include "lockstep/backends/cpu/backend.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/pair_product.cpp"
#include <hwy/foreach_target.h>
#include "backends/cpu/gemm/pair_copies-inl.hpp"
#include "backends/cpu/gemm/panels-inl.hpp"
// clang-format on

// A block of the right factor stays in the second-level cache, and each strip of the left one meets each of its panels
// for a tile of sums. The depth is cut the same way whatever the part, so threads change no bit.

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Sums are delivered for several tiles at once, in runs that are long enough to be worth a loop.
constexpr int64_t run_columns = 4 * panel_width;
using Sums = std::array<float, amx_lines * run_columns>;

// `sums` is a panel.
template <typename Product>
HWY_FLATTEN void multiply_in_vectors(Rows<const float> strip, const float* panel, ProductSize size, float* sums) {
  for_each_block(size, [=](auto block, int64_t row, int64_t column) __attribute__((always_inline)) {
    block.template add_products<Product>({strip[row], strip.step, 1}, panel + column, size.depth);
    block.store(sums + (row * panel_width) + column);
  });
}

// One thread's part of the workspace. The spare lines keep a strip's rows, and the panels, in different cache sets.
struct Scratch {
  explicit Scratch(PairProduct::Blocks blocks)
      : strip_step(blocks.pairs + (blocks.pairs / line_floats % 2 == 0 ? line_floats : 0)),
        panel_step((blocks.pairs * panel_width) + line_floats),
        strips(FactorBlock::spare_floats(std::max(blocks.left_lines, blocks.right_lines), blocks.pairs)),
        panels(strips + (blocks.left_lines * strip_step)),
        floats(panels + (blocks.right_lines / panel_width * panel_step)) {}

  int64_t strip_step;
  int64_t panel_step;
  int64_t strips;
  int64_t panels;
  int64_t floats;
};

// Some rows and columns of the result, over some of the depth.
struct Box {
  Range rows;
  Range terms;
  Range columns;
};

// Calls `visit(piece)` for pieces of up to `size`, and once for an empty range.
template <typename Visit>
HWY_INLINE void for_each_piece(Range whole, int64_t size, Visit visit) {
  for (int64_t done = 0; done == 0 || done < whole.count; done += size) {
    visit(Range{whole.first + done, std::min(size, whole.count - done)});
  }
}

// One thread's part of the result.
class Part {
 public:
  Part(const PairProduct::Problem& problem, PairProduct::Blocks blocks, const PairProduct::Operands& operands,
       float* scratch)
      : problem_(problem), blocks_(blocks), operands_(operands), spare_(scratch) {
    const Scratch layout(blocks);
    strips_ = {scratch + layout.strips, layout.strip_step};
    panels_ = {scratch + layout.panels, layout.panel_step};
    if (has_native_bf16()) multiply_ = multiply_in_vectors<NativePairProduct>;
    if (has_amx()) unit_.emplace();
  }

  void run(Box part) const {
    const bool left_is_one_block = part.rows.count <= blocks_.left_lines && part.terms.count <= 2 * blocks_.pairs;
    for_each_piece(part.columns, blocks_.right_lines, [&](Range columns) {
      for_each_piece(part.terms, 2 * blocks_.pairs, [&](Range terms) {
        FactorBlock{problem_.right, operands_.right, columns, terms}.copy_to_panels(panels_, spare_);
        for_each_piece(part.rows, blocks_.left_lines, [&](Range rows) {
          if (columns.first == part.columns.first || !left_is_one_block) {
            FactorBlock{problem_.left, operands_.left, rows, terms}.copy_to_strips(strips_, spare_);
          }
          for_each_piece(rows, amx_lines, [&](Range strip) {
            add_strip({strip, terms, columns}, strips_.from(strip.first - rows.first, 0));
          });
        });
      });
    });
  }

 private:
  HWY_NOINLINE void add_strip(Box box, Rows<const float> strip) const {
    std::array<int64_t, amx_lines> all_starts;
    const std::span starts(all_starts.data(), box.rows.count);
    RowCursor cursor(problem_.result, box.rows.first);
    for (int64_t& start : starts) start = cursor.next();
    HWY_ALIGN_MAX Sums sums;
    for_each_piece(box.columns, run_columns, [&](Range run) {
      for_each_piece(run, panel_width, [&](Range columns) {
        const ProductSize tile{box.rows.count, divide_up<int64_t>(box.terms.count, 2), columns.count};
        const float* panel = panels_[(columns.first - box.columns.first) / panel_width];
        float* to = &sums[(columns.first - run.first) * amx_lines];
        if (unit_) {
          unit_->multiply(strip, panel, tile.depth, to);
        } else {
          multiply_(strip, panel, tile, to);
        }
        prefetch_results(starts, columns);
      });
      deliver(sums, starts, box.terms, run);
    });
  }

  // A tile's sums can take less time than fetching its place in the result.
  HWY_INLINE void prefetch_results(std::span<const int64_t> starts, Range columns) const {
    for (const Elements& tensor : {operands_.result.output, operands_.result.addend, operands_.result.gate}) {
      if (tensor.data == nullptr) continue;
      for (const int64_t start : starts) prefetch(tensor.from(start + columns.first), columns.count);
    }
  }

  // Sums that are not complete wait in the result.
  HWY_NOINLINE HWY_FLATTEN void deliver(const Sums& sums, std::span<const int64_t> starts, Range terms,
                                        Range columns) const {
    const bool is_deepest = terms.first + terms.count == problem_.size.depth;
    const Destination to = is_deepest ? operands_.result : Destination{.output = operands_.result.output};
    const float* bias = operands_.bias == nullptr ? nullptr : operands_.bias + columns.first;
    const float* row_sums = sums.data();
    for (const int64_t start : starts) {
      const int64_t index = start + columns.first;
      const float* earlier = terms.first == 0 ? bias : to.output.fp32() + index;
      for_each_vector(columns.count, [=](uint64_t i, auto reach) {
        Vector values = hn::Load(Floats(), row_sums + (i / panel_width * panel_width * amx_lines) + (i % panel_width));
        if (earlier != nullptr) values += reach.load(earlier + i);
        put(reach, values, to, index + i);
      });
      row_sums += panel_width;
    }
  }

  const PairProduct::Problem& problem_;
  PairProduct::Blocks blocks_;
  const PairProduct::Operands& operands_;
  float* spare_;
  Rows<float> strips_;
  Rows<float> panels_;
  std::optional<MatrixUnit> unit_;
  decltype(&multiply_in_vectors<EmulatedPairProduct>) multiply_ = multiply_in_vectors<EmulatedPairProduct>;
};

}  // namespace

int64_t scratch_floats(PairProduct::Blocks blocks) { return Scratch(blocks).floats; }

void run_part(const PairProduct::Problem& problem, PairProduct::Blocks blocks, const PairProduct::Operands& operands,
              const Partition& partition, int64_t part, float* workspace) {
  Part(problem, blocks, operands, workspace + (part * scratch_floats(blocks)))
      .run({.rows = partition.rows_of(part), .terms = {0, problem.size.depth}, .columns = partition.columns_of(part)});
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {
namespace {

// A result in bf16 cannot hold sums that are not complete. A left factor that lies across the depth is copied again
// for each block of columns, and shallower blocks are wider.
int64_t block_pairs(const PairProduct::Problem& problem) {
  const int64_t most_terms = problem.left.along_depth ? 1024 : 512;
  const int64_t depth = std::max<int64_t>(problem.size.depth, 1);
  return pairs_in(problem.result_precision == Precision::bf16 ? depth : divide_up(depth, divide_up(depth, most_terms)));
}

// Strips that lie across the depth share cache lines. And a few rows are copied once for all the columns.
int64_t left_lines(const PairProduct::Problem& problem, const Partition& partition) {
  constexpr int64_t most = 4 * amx_lines;
  return !problem.left.along_depth || partition.part_rows <= most ? std::min(most, partition.part_rows) : amx_lines;
}

}  // namespace

HWY_EXPORT(scratch_floats);
HWY_EXPORT(run_part);

PairProduct::PairProduct(Problem problem)
    : problem_(std::move(problem)),
      partition_(problem_.size, {amx_lines, block_pairs(problem_), panel_width}, thread_count()),
      blocks_{.pairs = block_pairs(problem_),
              .left_lines = left_lines(problem_, partition_),
              .right_lines = partition_.block_columns} {}

size_t PairProduct::workspace_bytes() const {
  return partition_.parts() * HWY_DYNAMIC_DISPATCH(scratch_floats)(blocks_) * sizeof(float);
}

void PairProduct::run(const Operands& operands, void* workspace) const {
  parallel_for(partition_.parts(), 1, [&](int64_t part, int64_t) {
    HWY_DYNAMIC_DISPATCH(run_part)(problem_, blocks_, operands, partition_, part, static_cast<float*>(workspace));
  });
}

}  // namespace lockstep::cpu
#endif
