#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "lockstep/checkpoint/run_folder.hpp"
#include "support/helpers.hpp"

namespace lockstep::test {

using Names = std::vector<std::string>;

HostTensor floats(const std::string& name, const Shape& shape, const std::vector<float>& values);

/// A small rollback target whose content depends on `step`.
Checkpoint checkpoint_at(int64_t step);

std::string content_of(const std::filesystem::path& file);
/// Sorted.
Names entries_of(const std::filesystem::path& folder);
/// Every file and folder below `folder`, with its content.
std::map<std::string, std::string> snapshot_of(const std::filesystem::path& folder);

struct Notices : Listener {
  void publish(const RunEvent& event) override { text += std::get<Notice>(event).text + '\n'; }
  std::string text;
};

/// A place for a run, and jobs to use it.
struct Run {
  /// A job that has not begun.
  RunFolder open(RunFolderOptions options = {});
  /// A job that has looked for a checkpoint, and begun.
  RunFolder start(const RunFolderOptions& options = {});
  /// A whole job that saves these steps.
  void train(std::initializer_list<int64_t> steps);
  /// The step that a new job would start from.
  int64_t resume_step();

  TemporaryFolder parent;
  std::filesystem::path path = parent.path() / "run";
  std::filesystem::path checkpoints = path / "checkpoints";
  Notices notices;
};

}  // namespace lockstep::test
