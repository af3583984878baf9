#include "checkpoint/fresh.hpp"

#include <fmt/core.h>

#include <array>

#include "checkpoint/catalog.hpp"
#include "checkpoint/disk.hpp"
#include "lockstep/checkpoint/model_files.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::array run_entries{checkpoints_name,      config_name,     recovery_state_name, init_from_copy_name,
                                 model_files_copy_name, "metrics.jsonl", "incidents",         "tensorboard",
                                 "report.html",         "trace.json",    "details.jsonl",     archive_copy_name};

fs::path staging_folder(const fs::path& run) { return run / "previous" / "partial-run"; }

}  // namespace

bool holds_a_run(const fs::path& run) {
  return is_present(run / recovery_state_name) || is_half_moved(run) || !saved_steps(run / checkpoints_name).empty();
}

std::optional<fs::path> file_in_the_way(const fs::path& folder) {
  for (const char* name : run_entries) {
    if (std::error_code absent; fs::is_regular_file(folder / name, absent)) return folder / name;
  }
  return std::nullopt;
}

bool is_half_moved(const fs::path& run) { return !names_in(staging_folder(run)).empty(); }

std::optional<fs::path> move_run_aside(const fs::path& run) {
  if (!holds_a_run(run)) return std::nullopt;
  const fs::path staging = staging_folder(run);
  make_folder(staging);
  for (const char* name : run_entries) {
    if (is_present(run / name)) move_into(run / name, staging);
  }
  for (int number = 1;; ++number) {
    fs::path place = staging.parent_path() / fmt::format("run-{}", number);
    if (is_present(place)) continue;
    move_path(staging, place);
    return place;
  }
}

}  // namespace lockstep
