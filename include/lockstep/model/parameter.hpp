#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lockstep/core/lazy_tensor.hpp"

namespace lockstep {

enum class Role {
  trained,
  frozen,             ///< Nothing changes it. A frozen batch norm's statistics and count are frozen too.
  running_statistic,  ///< A batch norm's moving average, or another buffer that the forward pass writes to.
  batch_count,        ///< How many steps have moved such statistics.
};

/// How files hold a tensor, all of which are fp32 in the graph.
enum class StoredAs {
  itself,
  transpose,  ///< [in, out], as Hugging Face's GPT-2 has its projections.
  integer,    ///< A scalar i64, as PyTorch has `num_batches_tracked`.
};

/// A distribution of first values.
struct Initializer {
  enum class Kind { constant, uniform, normal };

  Kind kind = Kind::constant;
  double scale = 0;                 ///< The constant, the bound, or the standard deviation.
  std::optional<int64_t> zero_row;  ///< An embedding's `padding_idx`.
};

/// One named tensor of a model.
struct Parameter {
  std::string name;
  std::string layer;
  Shape shape;  ///< In the graph.
  Role role = Role::trained;
  bool decays = true;     ///< Whether weight decay applies to it.
  bool learnable = true;  ///< False for buffers, such as statistics and counts, even frozen ones.
  bool is_table = false;  ///< Only embeddings read it, so only the rows of a batch's ids have a gradient.
  double momentum = 0;    ///< Of a running statistic: the weight of the newest value.
  size_t count = 0;       ///< Of a running statistic: the index of its `batch_count`.
  size_t loss = 0;        ///< Of a weight: which of `Model::loss_names` it descends.
  StoredAs stored_as = StoredAs::itself;
  DType stored_dtype = DType::f32;  ///< For one that is stored as itself, but for its dtype.
  bool persistent = true;           ///< False for a count that only lockstep keeps, and that files may lack.
  bool is_built_in = false;         ///< The graph has its first value as a constant, so it may take no other.
  bool is_base = false;             ///< LoRA has frozen it, so it keeps the values of `init_from`.
  Initializer initializer;
  std::string short_name;                 ///< Without a prefix that some files leave out, if it has one.
  std::vector<std::string> aliases;       ///< Its names in the layers that are tied to it.
  Precision precision = Precision::fp32;  ///< On the device. A frozen matrix has its file's.
  std::optional<TensorOrigin> origin;     ///< Of a frozen weight that checkpoints leave out.

  TensorType stored_type() const;
  size_t device_bytes() const { return stored_bytes({.shape = shape}, precision); }
  /// A buffer that never changes. It may hold infinities, as a mask for attention does.
  bool is_constant() const { return !learnable && role == Role::frozen; }
};

/// In its stored form. The values depend on the seed, the name and the shape alone.
HostTensor initial_value(const Parameter& parameter, uint64_t seed);

/// Turns a parameter's values, or one of its moments, from the graph's form into the one that every file has.
HostTensor to_stored(const Parameter& parameter, HostTensor tensor);
/// The reverse, for a tensor of `stored_type()`.
HostTensor from_stored(const Parameter& parameter, HostTensor tensor);

/// Which of a model's own losses an optimizer group descends.
struct LossRule {
  std::string key;                  ///< The group's, in the config.
  std::vector<std::string> params;  ///< Globs.
  std::string loss;                 ///< Empty for the output "loss", or else the first.
};

/// The optimizer's `freeze`, `no_decay` and groups: globs over the tensors' names.
struct TensorRules {
  std::vector<std::string> freeze;
  std::vector<std::string> no_decay;
  bool decay_vectors = true;  ///< Whether biases and the scales of norms decay.
  /// Empty unless some group names a loss. The first match wins, and the last takes all other tensors.
  std::vector<LossRule> losses;
};

}  // namespace lockstep
