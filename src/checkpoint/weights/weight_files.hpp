#pragma once

#include <filesystem>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/checkpoint/saved_weights.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/lazy_tensor.hpp"

namespace lockstep {

/// `tensor`, but what is read of it also goes to `hasher`. That saves a pass over a large file.
LazyTensor hashed_as_read(LazyTensor tensor, Hasher& hasher);

/// What `model.init_from` names: a safetensors file, a folder with model.safetensors or with an index of shards, or
/// PEFT's folder, with its base. Once it is open, its files may move.
class WeightFiles {
 public:
  explicit WeightFiles(const std::filesystem::path& source);

  static StateDict read(const std::filesystem::path& source);

  /// As one safetensors file, in their own types, which is whole or absent after a crash. What described them goes
  /// beside it. Fails if a tensor is no longer as it was `loaded`.
  void copy_to(const std::filesystem::path& file, const TensorOrigins& loaded) const;
  bool equals_copy(const std::filesystem::path& file) const;

 private:
  ModelFiles description_;
  StateDict tensors_;
};

}  // namespace lockstep
