#include "model/init_from_option.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "lockstep/core/files.hpp"
#include "lockstep/core/hub.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view init_from_help =
    "the weights to start from: a hub name, a Hugging Face folder, or a safetensors file";
constexpr std::string_view revision_help =
    "the commit of a hub name; by default the cache's newest, which the run then keeps";

/// The `model` section of the run's resolved config. Empty if there is no such run.
Json model_of_run(const fs::path& run_dir) {
  constexpr size_t most_bytes = 64 << 20;
  const fs::path file = run_dir / "config.json";
  if (std::error_code unknown; run_dir.empty() || !fs::is_regular_file(file, unknown)) return Json::object();
  const Json config =
      Json::parse(read_file(file, most_bytes, ExitCode::bad_input), nullptr, /*allow_exceptions=*/false);
  return config.contains("model") && config.at("model").is_object() ? config.at("model") : Json::object();
}

/// Only rank 0 reads the weights, so another host may lack their folder. The config is read before the ranks meet.
bool is_a_later_rank() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMIX_RANK"}, [](const char* name) {
    const char* rank = std::getenv(name);
    return rank != nullptr && std::string_view(rank) != "0";
  });
}

}  // namespace

std::optional<fs::path> read_init_from(const Section& model, const fs::path& run_dir, bool fresh) {
  const std::string name = model.has_text("init_from") ? model.text("init_from", "", init_from_help) : "";
  std::optional<fs::path> path = model.optional_path("init_from", init_from_help);
  hub::Request request{.name = name, .commit = model.optional_text("revision", revision_help)};
  if (request.commit && (!hub::is_name(name) || !hub::is_commit(*request.commit))) {
    model.reject("revision", "must be a commit's 40 digits, with a hub name as \"model.init_from\".");
    return path;
  }
  if (!path || !hub::is_name(name)) return path;

  // A run has its own copy of the weights, so what it began with may be gone.
  const Json before = model_of_run(run_dir);
  const Json commit_before = before.value("init_from", Json()) == name ? before.value("revision", Json()) : Json();
  if (!request.commit) {
    std::error_code unknown;
    if (fs::exists(*path, unknown) || before.value("init_from", Json()) == path->string()) return path;
    if (!fresh && commit_before.is_string()) request.commit = commit_before.get<std::string>();
  }
  const bool is_begun =
      request.commit && (model.allows_missing_files() || (!fresh && commit_before == *request.commit));
  std::optional<fs::path> snapshot =
      is_begun ? hub::snapshot_folder(name, *request.commit) : hub::find_or_fetch(request);
  if (!snapshot) {
    if (!request.commit && is_a_later_rank() && (model.has("type") || model.has("layers"))) return path;
    refuse("\"model.init_from\" {}", hub::describe_missing(request));
  }
  // What is read last is what the resolved config holds.
  model.text("init_from", "", init_from_help);
  model.text("revision", snapshot->filename().string(), revision_help);
  return snapshot;
}

}  // namespace lockstep
