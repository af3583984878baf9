#pragma once

#include <functional>
#include <vector>

#include "comm/mpi.hpp"
#include "comm/sum.hpp"

namespace lockstep {

/// An all-reduce by messages. Each member sums one part of a chunk in the members' order, and sends it to all. So,
/// unlike with MPI_Allreduce, the bits do not depend on the algorithm that MPI picks, and bf16 is summed in f32.
class MpiAllReduce {
 public:
  /// `on_progress` is called after each chunk.
  MpiAllReduce(MpiGroup group, bool f32_as_bf16, std::function<void()> on_progress);

  void all_reduce(std::span<std::byte> values, DType dtype, bool may_narrow);

 private:
  void reduce_chunk(std::span<std::byte> chunk, DType dtype);
  void reduce_chunk_as_bf16(std::span<std::byte> chunk);
  /// Sends each member its part of `chunk`. Afterwards `terms_` points to each member's values for this one's part.
  std::span<std::byte> collect_terms(std::span<std::byte> chunk);
  /// Sends this member's part of `chunk` to all, and receives theirs.
  void send_sums(std::span<std::byte> chunk);

  MpiGroup group_;
  bool f32_as_bf16_;
  std::function<void()> on_progress_;
  size_t part_bytes_;

  std::vector<std::byte> inbox_;
  std::vector<uint16_t> narrowed_;
  std::vector<std::byte*> terms_;
  std::vector<Parcel> outgoing_;
  std::vector<Parcel> incoming_;
};

}  // namespace lockstep
