// cuDNN's deterministic gradient takes ragged tensors only on some GPUs, and its workspace grows with the count of
// sequences times the square of the longest. So it gets padded copies, a piece at a time, with their lengths.

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cuda/attention/fused.hpp"
#include "backends/cuda/common/team.cuh"

namespace lockstep::cuda {
namespace {

// What a copy moves at once. Heads start on a multiple of it.
constexpr int64_t copied_lanes = sizeof(uint4) / sizeof(Bf16);

// One piece's sequences. The last piece may name some that do not exist.
struct PaddedRows {
  __device__ ops::Sequence sequence(const AttentionProblem& problem, int64_t index) const {
    return first + index < problem.sequences ? problem.sequence(inputs, first + index) : ops::Sequence();
  }

  ops::SequenceInputs inputs;
  int64_t first;
  int64_t count;
  int64_t tokens;
};

// Some heads' columns of one of the op's tensors, and their copy of [sequences, tokens, columns].
struct PaddedCopy {
  Bf16* original;
  int64_t pitch;
  int64_t columns;
  Bf16* padded;
};

// Padding becomes zeros, since cuDNN multiplies it by weights of 0.
template <bool Pads>
__global__ void copy_padded(AttentionProblem problem, PaddedRows rows, PaddedCopy copy) {
  for (int64_t row = Warp::index(); row < rows.count * rows.tokens; row += Warp::count()) {
    const ops::Sequence sequence = rows.sequence(problem, row / rows.tokens);
    const int64_t token = row % rows.tokens;
    const bool is_padding = token >= sequence.length;
    if (is_padding && !Pads) continue;
    auto* original = reinterpret_cast<uint4*>(copy.original + (is_padding ? 0 : (sequence.start + token) * copy.pitch));
    auto* padded = reinterpret_cast<uint4*>(copy.padded + (row * copy.columns));
    for (int64_t i = Warp::member(); i < copy.columns / copied_lanes; i += Warp::threads) {
      if constexpr (Pads) {
        padded[i] = is_padding ? uint4{} : original[i];
      } else {
        original[i] = padded[i];
      }
    }
  }
}

// Before 9.25, cuDNN takes no empty sequence. And its gradient has had bugs where one ends within a tile, such as
// PyTorch's 196678. So a causal one goes on to its tile's end: no real query sees that padding, whose own dy is 0.
__device__ int32_t length_for_cudnn(const AttentionProblem& problem, const ops::Sequence& sequence) {
  const int64_t length = std::max<int64_t>(sequence.length, 1);
  return static_cast<int32_t>(problem.causal ? round_up<int64_t>(length, cudnn_tile) : length);
}

// `padded` is [sequences, heads, tokens].
__global__ void pad_log_sums(AttentionProblem problem, PaddedRows rows, int64_t first_head, int64_t heads,
                             const float* log_sums, float* padded, int32_t* lengths) {
  for (int64_t i = grid_thread(); i < rows.count * heads * rows.tokens; i += grid_threads()) {
    const int64_t index = i / rows.tokens / heads;
    const ops::Sequence sequence = rows.sequence(problem, index);
    const int64_t token = i % rows.tokens;
    const int64_t head = first_head + (i / rows.tokens % heads);
    padded[i] = token < sequence.length ? log_sums[problem.log_sums_of(sequence, head) + token] : 0;
    if (token == 0 && head == first_head) lengths[index] = length_for_cudnn(problem, sequence);
  }
}

// As many whole groups of heads as fit, and then as many sequences, in pieces of about one size.
AttentionPiece padded_piece(const AttentionProblem& problem) {
  const auto tokens = round_up<int64_t>(problem.longest, cudnn_tile);
  const int64_t copy_bytes = 4 * (problem.group() + 1) * tokens * problem.head_width * int64_t{sizeof(Bf16)};
  const int64_t groups =
      std::max<int64_t>(most_score_bytes / ((problem.group() * score_bytes_per_head(problem)) + copy_bytes), 1);
  int64_t kv_heads = std::min(groups, problem.kv_heads);
  while (problem.kv_heads % kv_heads != 0) --kv_heads;
  const int64_t pieces = divide_up(problem.sequences, groups / kv_heads);
  const int64_t kv_width = kv_heads * problem.head_width;
  return {.samples = divide_up(problem.sequences, pieces),
          .kv_heads = kv_heads,
          .tokens = tokens,
          .query_pitch = kv_width * problem.group(),
          .key_pitch = kv_width,
          .y_pitch = kv_width * problem.group()};
}

class PaddedGradient {
 public:
  PaddedGradient(const AttentionProblem& problem, const AttentionPiece& piece, const CudnnPlan& plan)
      : problem_(problem), piece_(piece), plan_(&plan), workspace_{plan.workspace_bytes()} {
    const int64_t rows = piece.samples * piece.tokens;
    for (size_t i = 0; i < copies_at_.size(); ++i) {
      copies_at_[i] = workspace_.take(rows * (has_kv_heads[i] ? piece.key_pitch : piece.query_pitch) * sizeof(Bf16));
    }
    log_sums_at_ = workspace_.take(rows * piece.kv_heads * problem.group() * sizeof(float));
    lengths_at_ = workspace_.take(piece.samples * sizeof(int32_t));
  }

  size_t workspace_bytes() const { return workspace_.bytes; }

  void operator()(const Call& call) const {
    for (int64_t first = 0; first < problem_.sequences; first += piece_.samples) {
      const PaddedRows rows{problem_.sequences_of(call), first, piece_.samples, piece_.tokens};
      for (int64_t kv_head = 0; kv_head < problem_.kv_heads; kv_head += piece_.kv_heads) run_piece(call, rows, kv_head);
    }
  }

 private:
  // The copies are the graph's dy, q, k, v and y, and then its dq, dk and dv.
  static constexpr size_t input_copies = 5;
  static constexpr std::array has_kv_heads{false, false, true, true, false, false, true, true};

  void run_piece(const Call& call, const PaddedRows& rows, int64_t kv_head) const {
    const Qkv<Values> qkv = problem_.qkv(call);
    const Qkv<Results> dqkv = problem_.dqkv(call);
    const std::array<const void*, 8> tensors{call.input<void>(0), qkv.queries.data,  qkv.keys.data,  qkv.values.data,
                                             call.input<void>(1), dqkv.queries.data, dqkv.keys.data, dqkv.values.data};
    const std::array parts{problem_.outputs(), problem_.queries, problem_.keys, problem_.values,
                           problem_.outputs(), problem_.queries, problem_.keys, problem_.values};
    const auto copy = [&](void (*kernel)(AttentionProblem, PaddedRows, PaddedCopy), size_t i) {
      const int64_t group_width = problem_.head_width * (has_kv_heads[i] ? 1 : problem_.group());
      launch(kernel, blocks_for(rows.count * rows.tokens * Warp::threads), call.stream, problem_, rows,
             PaddedCopy{.original = address_in(tensors[i], parts[i], 0, kv_head * group_width),
                        .pitch = parts[i].pitch,
                        .columns = piece_.kv_heads * group_width,
                        .padded = call.workspace<Bf16>(copies_at_[i])});
    };
    const auto padded = [&](size_t i) { return call.workspace(copies_at_[i]); };
    auto* log_sums = call.workspace<float>(log_sums_at_);
    auto* lengths = call.workspace<int32_t>(lengths_at_);
    const int64_t heads = piece_.kv_heads * problem_.group();

    for (size_t i = 0; i < input_copies; ++i) copy(copy_padded<true>, i);
    launch(pad_log_sums, blocks_for(rows.count * heads * rows.tokens), call.stream, problem_, rows,
           kv_head * problem_.group(), heads, call.input(2), log_sums, lengths);
    plan_->execute(call.stream, {.inputs = {padded(0), padded(1), padded(2), padded(3), padded(4), log_sums},
                                 .outputs = {padded(5), padded(6), padded(7)},
                                 .workspace = call.workspace(),
                                 .lengths = lengths});
    for (size_t i = input_copies; i < tensors.size(); ++i) copy(copy_padded<false>, i);
  }

  AttentionProblem problem_;
  AttentionPiece piece_;
  const CudnnPlan* plan_;
  WorkspaceParts workspace_;
  std::array<size_t, has_kv_heads.size()> copies_at_{};
  size_t log_sums_at_ = 0;
  size_t lengths_at_ = 0;
};

}  // namespace

std::optional<Kernel> padded_attention_gradient(Kernel kernel, const AttentionProblem& problem, Context& context,
                                                std::string& why_not) {
  if (problem.group() * score_bytes_per_head(problem) > most_score_bytes) {
    why_not = "at this context, cuDNN's deterministic gradient would keep over 1 GiB of scores for one head of keys";
    return std::nullopt;
  }
  const AttentionPiece piece = padded_piece(problem);
  CudnnGraph graph = attention_gradient_graph(problem, piece);
  graph.has_lengths = true;
  const CudnnPlan* plan = context.cudnn.plan(graph, why_not);
  if (plan == nullptr) return std::nullopt;
  const PaddedGradient gradient(problem, piece, *plan);
  kernel.workspace_bytes = gradient.workspace_bytes();
  kernel.slow_path = why_not;
  return with_launch(std::move(kernel), gradient);
}

}  // namespace lockstep::cuda
