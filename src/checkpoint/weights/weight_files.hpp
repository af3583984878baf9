#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "lockstep/checkpoint/model_files.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/host_tensor.hpp"

namespace lockstep {

/// What `model.init_from` names: a safetensors file, or a folder with model.safetensors or with an index of shards.
/// Once it is open, its files may move.
class WeightFiles {
 public:
  explicit WeightFiles(const std::filesystem::path& source);

  static std::vector<HostTensor> read(const std::filesystem::path& source);

  /// As one safetensors file, which is whole or absent after a crash. What described them goes beside it.
  void copy_to(const std::filesystem::path& file) const;
  bool equals_copy(const std::filesystem::path& file) const;

 private:
  ModelFiles description_;
  std::optional<MappedFile> single_;
  std::vector<HostTensor> shards_;
};

}  // namespace lockstep
