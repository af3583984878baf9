#include "lockstep/export/export.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <list>

#include "export/export_config.hpp"
#include "lockstep/checkpoint/safetensors.hpp"
#include "lockstep/core/atomic_file.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/model/exported.hpp"
#include "lockstep/setup/broadcast.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* weights_name = "model.safetensors";
constexpr const char* config_name = "config.json";
constexpr size_t max_config_bytes = 64 << 20;

using Names = std::vector<std::string>;

/// What an earlier export wrote into `folder`.
Names earlier_export(const fs::path& folder) {
  try {
    const Json config = Json::parse(read_file(folder / config_name, max_config_bytes, ExitCode::bad_input));
    // save_pretrained keeps our key in the config of a model that it has loaded, and may have trained further.
    if (config.contains("transformers_version")) return {};
    Names names = config.at("lockstep").at("files").get<Names>();
    std::erase_if(names, [](const std::string& name) { return name.find('/') != std::string::npos; });
    return names;
  } catch (const std::exception&) {
    return {};
  }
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
      LazyTensor copy = *weights.find(parameter.name);
      copy.name = alias;
      weights.push_back(std::move(copy));
    }
  }
}

Notice write_export(SavedRun saved, const fs::path& folder) {
  Names names{weights_name, config_name};
  for (const auto& [name, content] : saved.encoding.files) names.push_back(name);
  Json config = export_config(saved);
  config["lockstep"]["files"] = names;
  const Adapter& adapter = saved.options.model.adapter;
  for (LazyTensor& weight : saved.weights) weight = weight.in(Precision::fp32);
  std::vector<std::string> dtypes;
  if (const std::optional<ExportedOptions>& exported = saved.options.model.exported) {
    saved.weights = as_state_dict(*exported, saved.weights);
    for (const StateEntry& entry : exported->state_dict) dtypes.push_back(entry.dtype);
  } else if (adapter.saves_tied_copies) {
    add_tied_copies(saved.model, saved.weights);
  }

  const Names earlier = earlier_export(folder);
  prepare_folder(folder, names, earlier);
  // An earlier export stays whole until all of this one is on the disk.
  AtomicFile weights(folder / weights_name, ExitCode::storage);
  write_safetensors(weights.path(), saved.weights, dtypes);
  std::list<AtomicFile> others;
  const auto add = [&](const std::string& name, std::string_view content) {
    const File& file = others.emplace_back(folder / name, ExitCode::storage).file();
    file.write(content);
    file.sync();
  };
  // A class may be named after a folder, whose name can be any bytes.
  add(config_name, config.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
  for (const auto& [name, content] : saved.encoding.files) add(name, content);
  // The weights go first and come last, so that a kill leaves no mixture of two models that loads.
  for (const std::string& name : earlier) {
    if (std::error_code absent; name != config_name) fs::remove(folder / name, absent);
  }
  for (AtomicFile& file : others) file.commit();
  weights.commit();
  const std::string caveat = adapter.export_caveat != nullptr ? adapter.export_caveat(config) : "";
  return {.text = fmt::format("Exported step {} to {}: {}.{}", saved.step, folder.string(), join_words(names), caveat),
          .warning = !caveat.empty()};
}

}  // namespace

void export_run(const Environment& environment, const RunChoice& choice, const fs::path& folder) {
  SavedRun saved = open_run(environment, choice);
  on_leader(environment.world, "writing the export",
            [&] { environment.terminal.publish(write_export(std::move(saved), folder)); });
}

}  // namespace lockstep
