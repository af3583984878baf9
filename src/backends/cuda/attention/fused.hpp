#pragma once

// What the forms of cuDNN's fused attention share. Each gives nothing if cuDNN has no plan, and says why in `why_not`.

#include <optional>
#include <string>

#include "backends/cuda/attention/problem.hpp"

namespace lockstep::cuda {

/// cuDNN works on tiles of so many tokens.
inline constexpr int64_t cudnn_tile = 128;
/// Its deterministic gradient keeps a bf16 value for each score. So it is run on pieces whose scores fit in this.
inline constexpr int64_t most_score_bytes = int64_t{1} << 30U;

inline int64_t score_bytes_per_head(const AttentionProblem& problem) {
  const auto padded = round_up<int64_t>(problem.longest, cudnn_tile);
  return padded * padded * int64_t{sizeof(Bf16)};
}

/// The samples and heads that one run of a graph takes.
struct AttentionPiece {
  int64_t samples;
  int64_t kv_heads;
  int64_t tokens;
  int64_t query_pitch;
  int64_t key_pitch;
  int64_t y_pitch;
};

/// In place in the op's tensors, with all heads.
AttentionPiece piece_in_place(const AttentionProblem& problem, int64_t samples, int64_t tokens);
CudnnGraph attention_graph(const AttentionProblem& problem, const AttentionPiece& piece);
CudnnGraph attention_gradient_graph(const AttentionProblem& problem, const AttentionPiece& piece);

/// The first element of `part`, from `row` and `column` on.
inline Bf16* address_in(const void* tensor, const ops::AttentionPart& part, int64_t row = 0, int64_t column = 0) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): cuDNN takes its inputs as `void*`.
  return static_cast<Bf16*>(const_cast<void*>(tensor)) + (row * part.pitch) + part.offset + column;
}

/// Hands out the parts of a workspace, after cuDNN's own.
struct WorkspaceParts {
  size_t take(size_t part_bytes) {
    const auto offset = round_up<size_t>(bytes, 256);
    bytes = offset + part_bytes;
    return offset;
  }

  size_t bytes;
};

/// For packed sequences, which cuDNN finds by ragged offsets.
std::optional<Kernel> ragged_attention(Kernel kernel, const AttentionProblem& problem, Context& context,
                                       std::string& why_not);
/// For any sequences, on padded copies of some of them, and of some of their heads, at a time.
std::optional<Kernel> padded_attention_gradient(Kernel kernel, const AttentionProblem& problem, Context& context,
                                                std::string& why_not);

}  // namespace lockstep::cuda
