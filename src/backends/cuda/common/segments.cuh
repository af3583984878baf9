#pragma once

// The tensors of a flat buffer differ in size by a factor of millions. Cut into pieces of one size, a block to each,
// they all take one launch.

#include <memory>
#include <vector>

#include "backends/cuda/common/quad.cuh"
#include "backends/cuda/common/team.cuh"
#include "backends/cuda/memory.hpp"
#include "lockstep/ops/step_records.hpp"

namespace lockstep::cuda {

struct Piece {
  Range range;
  int64_t segment;
};

/// `Reducer` is as in unit_reduction.cuh.
template <typename Reducer>
__global__ void reduce_pieces(const float* flat, const Piece* pieces, Reducer reducer,
                              typename Reducer::Partial* partials) {
  auto total = reducer.empty();
  for_each_value(flat, Range(pieces[blockIdx.x].range), Block::member(), Block::threads,
                 [&](int64_t /*index*/, float value) { total = reducer(total, reducer.of(value)); });
  total = Block::reduce(total, reducer);
  if (Block::member() == 0) partials[blockIdx.x] = total;
}

template <typename Reducer>
__global__ void finish_segments(const typename Reducer::Partial* partials, const Range* pieces_of, int64_t segments,
                                Reducer reducer) {
  for (int64_t segment = Warp::index(); segment < segments; segment += Warp::count()) {
    const Range pieces = pieces_of[segment];
    auto total = reducer.empty();
    for (int64_t i = pieces.begin + Warp::member(); i < pieces.end; i += Warp::threads) {
      total = reducer(total, partials[i]);
    }
    total = Warp::reduce(total, reducer);
    if (Warp::member() == 0) reducer.finish(segment, total);
  }
}

class SegmentTable {
 public:
  explicit SegmentTable(const std::vector<ops::Segment>& segments) {
    constexpr int64_t piece_size = 16384;
    std::vector<Piece> pieces;
    std::vector<Range> pieces_of;
    for (const auto [offset, size] : segments) {
      const int64_t first_piece = std::ssize(pieces);
      for (int64_t done = 0; done < size; done += piece_size) {
        pieces.push_back({{offset + done, offset + std::min(done + piece_size, size)}, std::ssize(pieces_of)});
      }
      pieces_of.push_back({first_piece, std::ssize(pieces)});
    }
    pieces_ = Uploaded(pieces);
    pieces_of_ = Uploaded(pieces_of);
  }

  /// On the device.
  const Piece* pieces() const { return pieces_.table().rows; }
  int64_t piece_count() const { return pieces_.table().count; }

  /// Finishes each segment. `partials` has room for each piece.
  template <typename Reducer>
  void reduce(cudaStream_t stream, const float* flat, typename Reducer::Partial* partials,
              const Reducer& reducer) const {
    launch(reduce_pieces<Reducer>, piece_count(), stream, flat, pieces(), reducer, partials);
    const Table<Range> segments = pieces_of_.table();
    launch(finish_segments<Reducer>, blocks_for(segments.count * Warp::threads), stream, partials, segments.rows,
           segments.count, reducer);
  }

 private:
  Uploaded<Piece> pieces_;
  Uploaded<Range> pieces_of_;
};

}  // namespace lockstep::cuda
