#include "lockstep/export/export.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <list>
#include <map>

#include "export/classifier_head.hpp"
#include "export/export_config.hpp"
#include "export/lora.hpp"
#include "lockstep/checkpoint/peft_folder.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/core/atomic_file.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/exported.hpp"
#include "lockstep/setup/broadcast.hpp"
#include "lockstep/tokenizer/files.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* model_config_name = "config.json";
constexpr size_t max_config_bytes = 64 << 20;

using Names = std::vector<std::string>;

/// What an export writes.
struct ExportFiles {
  std::string weights_name;
  StateDict weights;
  Names dtypes;
  std::string config_name;  ///< It lists all the files, by which the folder is known for an export's.
  Json config;
  std::map<std::string, std::string> others;
  std::string caveat;

  Names names() const {
    Names all{weights_name, config_name};
    for (const auto& [name, content] : others) all.push_back(name);
    return all;
  }
};

// A class may be named after a folder, whose name can be any bytes.
std::string as_file(const Json& object) { return object.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

Json object_in(const fs::path& file) try {
  return Json::parse(read_file(file, max_config_bytes, ExitCode::bad_input));
} catch (const std::exception&) {
  return {};
}

/// What an earlier export wrote into `folder`.
Names earlier_export(const fs::path& folder) try {
  // save_pretrained keeps our keys and files with a model that it has loaded, and may have trained further.
  Json config = object_in(folder / model_config_name);
  if (config.contains("transformers_version")) return {};
  if (object_in(folder / PeftFolder::config_name).contains("peft_version")) return {};
  if (config.is_null()) config = object_in(folder / PeftFolder::description_name);
  Names names = config.at("lockstep").at("files").get<Names>();
  std::erase_if(names, [](const std::string& name) { return name.find('/') != std::string::npos; });
  return names;
} catch (const Json::exception&) {
  return {};
}

void prepare_folder(const fs::path& folder, const Names& names, const Names& earlier) {
  std::error_code cause;
  for (const std::string& name : names) {
    if (std::ranges::count(earlier, name) > 0 || !fs::exists(fs::symlink_status(folder / name, cause))) continue;
    refuse("{} is not from an export, and would be overwritten.\n  Export into another folder.",
           (folder / name).string());
  }
  fs::create_directories(folder, cause);
  if (cause) refuse("cannot make the folder {}: {}.", folder.string(), cause.message());
}

void add_tied_copies(const Model& model, StateDict& weights) {
  for (const Parameter& parameter : model.parameters()) {
    for (const std::string& alias : parameter.aliases) {
      if (weights.find(alias) != nullptr) continue;  // An adapter was merged into it.
      LazyTensor copy = *weights.find(parameter.name);
      copy.name = alias;
      weights.push_back(std::move(copy));
    }
  }
}

ExportFiles model_files(const SavedRun& saved) {
  const ModelOptions& model = saved.options.model;
  ExportFiles files{.weights_name = "model.safetensors",
                    .weights = saved.weights,
                    .config_name = model_config_name,
                    .config = export_config(saved),
                    .others = saved.encoding.files};
  if (model.lora) {
    files.weights = with_adapters_merged(saved.model, *model.lora, saved.weights);
    describe_merged(saved.model, files.config);
  }
  if (model.exported) {
    files.weights = as_state_dict(*model.exported, saved.weights);
    for (const StateEntry& entry : model.exported->state_dict) files.dtypes.push_back(entry.dtype);
  } else if (model.adapter.saves_tied_copies) {
    add_tied_copies(saved.model, files.weights);
  }
  if (model.adapter.export_caveat != nullptr) files.caveat = model.adapter.export_caveat(files.config);
  if (tokenizers::is_overruled_in_transformers(files.others, files.config.value("model_type", ""))) {
    files.caveat +=
        "\n  AutoTokenizer has rules of its own for this type of model, which give other ids than it was trained on. "
        "Load the tokenizer with PreTrainedTokenizerFast.from_pretrained.";
  }
  return files;
}

ExportFiles adapter_files(const SavedRun& saved, const fs::path& folder) {
  const std::optional<LoraOptions>& lora = saved.options.model.lora;
  if (!lora)
    refuse(
        "--adapter is for a run with \"model.lora\", and this one trained the model itself.\n  Export it without "
        "--adapter.");
  if (std::error_code absent; fs::equivalent(folder, lora->base_model_name_or_path, absent)) {
    refuse("{} holds the base model, which the adapter needs.\n  Export into another folder.", folder.string());
  }
  ExportFiles files{.weights_name = PeftFolder::weights_name,
                    .weights = adapter_weights(saved.model, saved.weights),
                    .config_name = PeftFolder::description_name,
                    .config = export_config(saved),
                    .others = saved.encoding.files,
                    .caveat = base_caveat(saved, *lora) + overridden_keys_caveat(saved)};
  files.others[PeftFolder::config_name] =
      as_file(peft_config(*lora, saved.model.parameters(), task_type_of(saved.options.model.adapter, files.config)));
  return files;
}

void write_export(ExportFiles& files, const fs::path& folder) {
  Names taken = files.names();
  files.config["lockstep"]["files"] = taken;
  files.config["lockstep"]["model"].erase("lora");  // It is merged in, or PEFT's own config has it.
  // transformers would take an adapter's config for the model's, or the other way round.
  taken.insert(taken.end(), {model_config_name, PeftFolder::config_name});
  const Names earlier = earlier_export(folder);
  prepare_folder(folder, taken, earlier);

  // An earlier export stays whole until all of this one is on the disk.
  AtomicFile weights(folder / files.weights_name, ExitCode::storage);
  write_safetensors(weights.path(), files.weights, files.dtypes);
  std::list<AtomicFile> others;
  const auto add = [&](const std::string& name, std::string_view content) {
    const File& file = others.emplace_back(folder / name, ExitCode::storage).file();
    file.write(content);
    file.sync();
  };
  add(files.config_name, as_file(files.config));
  for (const auto& [name, content] : files.others) add(name, content);
  // The weights go first and come last, so that a kill leaves no mixture of two models that loads.
  for (const std::string& name : earlier) {
    if (std::error_code absent; name != files.config_name) fs::remove(folder / name, absent);
  }
  for (AtomicFile& file : others) file.commit();
  weights.commit();
}

}  // namespace

void export_run(const Environment& environment, const RunChoice& choice, const ExportRequest& request) {
  SavedRun saved = open_run(environment, choice);
  on_leader(environment.world, "writing the export", [&] {
    const char* kind = request.adapter ? "the adapter of " : "";
    for (LazyTensor& weight : saved.weights) weight = weight.in(Precision::fp32);
    const bool is_classifier = saved.options.model.adapter.classifies_sequences;
    if (is_classifier) fit_head_to_pipeline(saved);
    ExportFiles files = request.adapter ? adapter_files(saved, request.folder) : model_files(saved);
    if (is_classifier) {
      describe_classifier_head(saved, files.config);
      files.caveat += pipeline_caveat(saved);
    }
    write_export(files, request.folder);
    std::string text = fmt::format("Exported {}step {} to {}: {}.", kind, saved.step, request.folder.string(),
                                   join_words(files.names()));
    if (is_classifier && request.adapter) text += how_to_load_head(files.config, original_config(saved));
    environment.terminal.publish(Notice{.text = text + files.caveat, .warning = !files.caveat.empty()});
  });
}

}  // namespace lockstep
