#pragma once

#include <filesystem>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/lazy_tensor.hpp"

namespace lockstep {

/// What `model.init_from` names: a safetensors file, a folder with model.safetensors or with an index of shards, or
/// PEFT's folder, with its base. Once it is open, its files may move.
class WeightFiles {
 public:
  explicit WeightFiles(const std::filesystem::path& source);

  static StateDict read(const std::filesystem::path& source);

  /// As one safetensors file, in their own types, which is whole or absent after a crash. What described them goes
  /// beside it.
  void copy_to(const std::filesystem::path& file) const;
  bool equals_copy(const std::filesystem::path& file) const;

 private:
  ModelFiles description_;
  StateDict tensors_;
};

}  // namespace lockstep
