#pragma once

// A block multiplies matrices in tiles of 64×64, which pass through shared memory. Each thread keeps a patch of 4×4 of
// a result in its registers. Every thread of the block must call each function that takes `Tiles`.

#include "backends/cuda/common/team.cuh"
#include "backends/cuda/common/values.hpp"

namespace lockstep::cuda {

inline constexpr int tile_size = 64;
inline constexpr int patch_size = 4;

/// The threads whose patches have the same rows.
using RowTeam = Team<tile_size / patch_size>;
static_assert(RowTeam::threads * RowTeam::threads == block_threads);

/// Where a patch's row or column lies in the tile. Neighbouring threads have neighbouring columns.
__device__ inline int tile_row(int i) { return (static_cast<int>(threadIdx.x) / RowTeam::threads * patch_size) + i; }
__device__ inline int tile_column(int j) { return (j * RowTeam::threads) + RowTeam::member(); }

using Patch = std::array<std::array<float, patch_size>, patch_size>;

/// Calls `visit(i, j)`. Unrolled, it leaves patches in registers.
template <typename Visit>
__device__ void for_each_cell(Visit visit) {
  for (int i = 0; i < patch_size; ++i) {
    for (int j = 0; j < patch_size; ++j) visit(i, j);
  }
}

/// The extra column puts the values of each column into different banks.
using Tile = float[tile_size][tile_size + 1];

struct Tiles {
  Tile left;
  Tile right;
};

/// Where a matrix lies in a tensor.
struct Matrix {
  int64_t origin;
  int64_t pitch;
  int64_t rows;
  int64_t columns;

  /// What is left of it from a row and a column on.
  __device__ Matrix from(int64_t row, int64_t column = 0) const {
    return {index(row, column), pitch, rows - row, columns - column};
  }
  __device__ bool has(int64_t row, int64_t column) const { return row < rows && column < columns; }
  __device__ int64_t index(int64_t row, int64_t column) const { return origin + (row * pitch) + column; }
};

/// A matrix's first tile, filled up with zeros.
__device__ inline void load(Tile& tile, Values tensor, const Matrix& matrix) {
  for (auto i = static_cast<int>(threadIdx.x); i < tile_size * tile_size; i += block_threads) {
    const int row = i / tile_size;
    const int column = i % tile_size;
    tile[row][column] = matrix.has(row, column) ? tensor[matrix.index(row, column)] : 0;
  }
}

__device__ inline void store(Results tensor, const Matrix& matrix, const Patch& patch) {
  for_each_cell([&](int i, int j) {
    if (matrix.has(tile_row(i), tile_column(j))) tensor.set(matrix.index(tile_row(i), tile_column(j)), patch[i][j]);
  });
}

/// Adds left · right, or with `Transposed` left · rightᵀ, over at most `depth` terms.
template <bool Transposed>
__device__ void accumulate(const Tiles& tiles, int64_t depth, Patch& sum) {
  const int terms = depth < tile_size ? static_cast<int>(depth) : tile_size;
  for (int k = 0; k < terms; ++k) {
    float left[patch_size];
    float right[patch_size];
    for (int i = 0; i < patch_size; ++i) {
      left[i] = tiles.left[tile_row(i)][k];
      right[i] = Transposed ? tiles.right[tile_column(i)][k] : tiles.right[k][tile_column(i)];
    }
    for_each_cell([&](int i, int j) { sum[i][j] += left[i] * right[j]; });
  }
}

/// The first tile of a · bᵀ.
__device__ inline Patch dot_rows(Tiles& tiles, Values a_tensor, const Matrix& a, Values b_tensor, const Matrix& b) {
  Patch sum{};
  for (int64_t column = 0; column < a.columns; column += tile_size) {
    load(tiles.left, a_tensor, a.from(0, column));
    load(tiles.right, b_tensor, b.from(0, column));
    __syncthreads();
    accumulate<true>(tiles, a.columns - column, sum);
    __syncthreads();
  }
  return sum;
}

/// Adds the tile of `weights` times the first tile of `matrix`.
__device__ inline void add_weighted_rows(Tiles& tiles, const Patch& weights, Values tensor, const Matrix& matrix,
                                         Patch& sum) {
  for_each_cell([&](int i, int j) { tiles.left[tile_row(i)][tile_column(j)] = weights[i][j]; });
  load(tiles.right, tensor, matrix);
  __syncthreads();
  accumulate<false>(tiles, matrix.rows, sum);
  __syncthreads();
}

}  // namespace lockstep::cuda
