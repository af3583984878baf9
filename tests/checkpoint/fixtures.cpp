#include "fixtures.hpp"

#include <algorithm>
#include <utility>

namespace lockstep::test {

namespace fs = std::filesystem;

HostTensor floats(const std::string& name, const Shape& shape, const std::vector<float>& values) {
  HostTensor tensor = HostTensor::zeros(name, {.shape = shape});
  std::ranges::copy(values, tensor.values<float>().begin());
  return tensor;
}

Checkpoint checkpoint_at(int64_t step) {
  const auto value = static_cast<float>(step);
  return {.step = step,
          .model = {floats("weight", {2}, {value, -value})},
          .optimizer = {floats("weight.momentum", {2}, {0.5, value})},
          .identity = {.config = R"({"seed":1})", .fingerprints = {{"data.train", 0xF000000000000001}}},
          .state = R"({"losses":[0.30000000000000004,5e-324]})",
          .rollback_target = true};
}

std::string content_of(const fs::path& file) { return read_file(file, 1 << 20, ExitCode::bug); }

Names entries_of(const fs::path& folder) {
  Names names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename().string());
  std::ranges::sort(names);
  return names;
}

std::map<std::string, std::string> snapshot_of(const fs::path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    files[entry.path().lexically_relative(folder).string()] = entry.is_directory() ? "" : content_of(entry.path());
  }
  return files;
}

RunFolder Run::open(RunFolderOptions options) {
  options.path = path;
  return {std::move(options), notices};
}

RunFolder Run::start(const RunFolderOptions& options) {
  RunFolder folder = open(options);
  folder.newest_checkpoint();
  folder.begin(checkpoint_at(0).identity.config);
  return folder;
}

void Run::train(std::initializer_list<int64_t> steps) {
  RunFolder folder = start({.checkpoints = {.keep = 100}});
  for (const int64_t step : steps) folder.checkpoints().save(checkpoint_at(step), step);
  folder.checkpoints().finish();
}

int64_t Run::resume_step() { return open().newest_checkpoint().value_or(Checkpoint{}).step; }

}  // namespace lockstep::test
