#include "checkpoint/weights/weight_files.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>

#include "checkpoint/format.hpp"
#include "checkpoint/fresh.hpp"
#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/checkpoint/saved_weights.hpp"
#include "lockstep/core/atomic_file.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_index_bytes = 16 << 20;

std::vector<fs::path> shards_in(const fs::path& index) {
  const Json content = parse_json(read_file(index, max_index_bytes, ExitCode::bad_input), index.string());
  if (!content.contains("weight_map") || content.at("weight_map").empty()) {
    refuse("{} has no \"weight_map\".", index.string());
  }
  std::set<fs::path> shards;
  for (const Json& shard : content.at("weight_map")) {
    if (!shard.is_string() || shard.get<std::string>().find('/') != std::string::npos) {
      refuse("{} must name files in its own folder.", index.string());
    }
    shards.insert(index.parent_path() / shard.get<std::string>());
  }
  return {shards.begin(), shards.end()};
}

std::vector<fs::path> files_of(const fs::path& source) {
  std::error_code unknown;
  if (!fs::is_directory(source, unknown)) return {source};
  // It is what was evaluated, and what an export of the checkpoint would hold.
  if (const std::optional<fs::path> average = average_in(source)) return {*average};
  if (const fs::path file = source / "model.safetensors"; fs::exists(file, unknown)) return {file};
  if (const fs::path index = source / "model.safetensors.index.json"; fs::exists(index, unknown)) {
    return shards_in(index);
  }
  const char* advice = "Name a safetensors file, or a folder from scripts/fetch-model or lockstep export.";
  if (holds_a_run(source)) advice = "It is a run folder. Name one of the folders in its checkpoints/.";
  if (fs::exists(source / "pytorch_model.bin", unknown)) {
    advice = "Its pytorch_model.bin is a pickle. Load it in transformers, and save it with save_pretrained.";
  }
  refuse("the folder {} has no model.safetensors.\n  {}", source.string(), advice);
}

/// The base model's tensors, but for those that the adapter replaces, and then the adapter's.
StateDict with_base(const PeftFolder& adapter) {
  StateDict own = open_safetensors(adapter.weights(), ExitCode::bad_input);
  std::set<std::string> names;
  for (LazyTensor& tensor : own) {
    tensor.name = PeftFolder::name_in_model(tensor.name);
    if (!names.insert(tensor.name).second) refuse("{} holds {} twice.", adapter.weights().string(), quote(tensor.name));
  }
  StateDict tensors = WeightFiles::read(adapter.base());
  std::erase_if(tensors, [&](const LazyTensor& tensor) { return names.contains(tensor.name); });
  tensors.insert(tensors.end(), own.begin(), own.end());
  return tensors;
}

}  // namespace

LazyTensor hashed_as_read(LazyTensor tensor, Hasher& hasher) {
  tensor.open = [open = tensor.open, &hasher] {
    return [read = open(), &hasher](size_t offset, std::span<std::byte> into) {
      read(offset, into);
      hasher.add(into);
    };
  };
  return tensor;
}

WeightFiles::WeightFiles(const fs::path& source) : description_(read_model_files(source)), tensors_(read(source)) {}

StateDict WeightFiles::read(const fs::path& source) {
  if (const std::optional<PeftFolder> adapter = PeftFolder::find(source)) return with_base(*adapter);
  StateDict tensors;
  std::set<std::string> names;
  for (const fs::path& file : files_of(source)) {
    for (LazyTensor& tensor : open_weights(file, ExitCode::bad_input)) {
      if (!names.insert(tensor.name).second) refuse("two shards in {} hold {}.", source.string(), quote(tensor.name));
      tensor.origin.reset();  // That is in another run.
      tensors.push_back(std::move(tensor));
    }
  }
  return tensors;
}

void WeightFiles::copy_to(const fs::path& file, const TensorOrigins& loaded) const {
  write_file_atomically(file.parent_path() / model_files_copy_name, to_text(description_));
  AtomicFile draft(file, ExitCode::storage);
  std::map<std::string, Hasher> hashers;
  StateDict tensors;
  for (const LazyTensor& tensor : tensors_) tensors.push_back(hashed_as_read(tensor, hashers[tensor.name]));
  write_safetensors(draft.path(), tensors);
  for (const auto& [name, origin] : loaded) {
    if (hashers[origin.name].hash() == origin.hash) continue;
    fail(ExitCode::storage,
         "{} in \"model.init_from\" is not what was loaded.\n  Was the file changed meanwhile? Run the same command "
         "again.",
         quote(origin.name));
  }
  draft.commit();
}

bool WeightFiles::equals_copy(const fs::path& file) const {
  const StateDict copy = open_safetensors(file, ExitCode::storage);
  return copy.size() == tensors_.size() && std::ranges::all_of(tensors_, [&](const LazyTensor& tensor) {
           const LazyTensor* twin = copy.find(tensor.name);
           return twin != nullptr && twin->has_values_of(tensor);
         });
}

}  // namespace lockstep
