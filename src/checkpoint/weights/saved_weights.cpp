#include "lockstep/checkpoint/saved_weights.hpp"

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <string>
#include <utility>

#include "checkpoint/disk.hpp"
#include "checkpoint/fresh.hpp"
#include "checkpoint/weights/stored_types.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* restore_advice =
    "Restore it from a backup, or from the init_from.copy.safetensors of a new run with the same model.init_from.";

fs::path find_frozen_file(const fs::path& file) {
  constexpr int deepest = 3;  // checkpoints/abandoned/step-00000500
  std::error_code unknown;
  // As it is named, and then with links followed, since checkpoints/ may be one.
  for (fs::path folder : {fs::absolute(file).lexically_normal(), fs::canonical(file, unknown)}) {
    for (int depth = 0; depth <= deepest && folder.has_relative_path(); ++depth) {
      folder = folder.parent_path();
      if (is_present(folder / init_from_copy_name)) return folder / init_from_copy_name;
    }
  }
  fail(ExitCode::storage,
       "{} holds only what LoRA trains. The frozen weights are in the run folder's {}, which is not there.\n  If this "
       "folder was copied out of its run, copy that file into it too. To pass a model on, use lockstep export.\n  If "
       "the file was deleted: {}",
       file.string(), init_from_copy_name, restore_advice);
}

StateDict open_frozen(const fs::path& frozen, const TensorOrigins& origins, const fs::path& checkpoint) try {
  const StateDict all = open_safetensors(frozen, ExitCode::storage);
  StateDict weights;
  for (const auto& [name, origin] : origins) {
    const LazyTensor* found = all.find(origin.name);
    if (found == nullptr) fail(ExitCode::storage, "it lacks {}.", quote(origin.name));
    if (found->hash() != origin.hash) fail(ExitCode::storage, "{} does not match its checksum.", quote(origin.name));
    weights.push_back(*found);
    weights.back().name = name;
    weights.back().origin = origin;
  }
  return weights;
} catch (const Error& error) {
  fail(ExitCode::storage, "the frozen weights in {} are damaged, or not those of {}: {}\n  {}", frozen.string(),
       checkpoint.string(), error.what(), restore_advice);
}

}  // namespace

void write_weights(const fs::path& file, const StateDict& weights) {
  StateDict own;
  Json note;
  for (const LazyTensor& tensor : weights) {
    if (tensor.origin) {
      note["frozen"][tensor.name] = {{"name", tensor.origin->name}, {"xxh3", to_hex(tensor.origin->hash)}};
      continue;
    }
    if (tensor.precision != Precision::fp32) note["dtypes"][tensor.name] = stored_name_of(DType::f32, tensor.precision);
    own.push_back(tensor.in(Precision::fp32));
  }
  write_safetensors(file, own, {}, note.is_null() ? "" : note.dump());
}

StateDict open_weights(const fs::path& file, ExitCode on_failure) try {
  std::string text;
  StateDict weights = open_safetensors(file, on_failure, &text);
  if (text.empty()) return weights;
  const Json note = Json::parse(text);
  const Json dtypes = note.value("dtypes", Json::object());
  for (LazyTensor& tensor : weights) {
    if (const StoredType* held = find_stored_type(dtypes.value(tensor.name, ""))) tensor = tensor.in(held->precision);
  }
  if (!note.contains("frozen")) return weights;
  TensorOrigins origins;
  for (const auto& item : note.at("frozen").items()) {
    if (weights.find(item.key()) != nullptr) continue;
    origins[item.key()] = {.name = item.value().at("name").get<std::string>(),
                           .hash = std::strtoull(item.value().at("xxh3").get<std::string>().c_str(), nullptr, 16)};
  }
  for (LazyTensor& tensor : open_frozen(find_frozen_file(file), origins, file.parent_path())) {
    weights.push_back(std::move(tensor));
  }
  return weights;
} catch (const Json::exception& problem) {
  fail(on_failure, "the metadata of {} is not as lockstep writes it: {}", file.string(), problem.what());
}

}  // namespace lockstep
