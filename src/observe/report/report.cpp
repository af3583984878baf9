#include "lockstep/observe/report.hpp"

#include <fcntl.h>

#include <algorithm>

#include "lockstep/core/atomic_file.hpp"
#include "lockstep/core/destination.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/observe/metrics_file.hpp"
#include "observe/report/sections.hpp"
#include "report_assets.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using report::History;
using report::Html;
using report::html;

Html joined(std::initializer_list<Html> parts) {
  Html all;
  for (const Html& part : parts) all += part;
  return all;
}

Html details_of(const History& run, size_t index) {
  return joined({guard_events(run, index), restarts(run), layers(run), rank_times(run), classes(run), config(run)});
}

Html body_of(std::span<const History> runs) {
  if (runs.size() == 1) return joined({verdict(runs.front()), curves(runs), details_of(runs.front(), 0)});
  Html body = joined({verdicts(runs), curves(runs), config_differences(runs)});
  for (size_t i = 0; i < runs.size(); ++i) {
    body += html("<details class='run' id='run-{}'><summary><span class='key {}'>{}</span></summary>{}{}</details>\n",
                 i, report::colour_class(i), runs[i].name, verdict(runs[i]), details_of(runs[i], i));
  }
  return body;
}

std::string page_of(std::span<const History> runs) {
  const std::string title = runs.size() == 1 ? runs.front().name : count_of(std::ssize(runs), "run");
  return fmt::format(fmt::runtime(report::page_html), fmt::arg("title", report::to_markup(title)),
                     fmt::arg("style", report::style_css), fmt::arg("body", body_of(runs).markup),
                     fmt::arg("script", report::readout_js));
}

bool is_report(std::string_view head) {
  return head.starts_with("<!doctype html>") && head.find(" · lockstep</title>") != std::string_view::npos;
}

std::string folder_name(const fs::path& run) {
  const fs::path whole = fs::absolute(run).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

fs::path run_folder_of(const fs::path& named) {
  std::error_code unknown;
  if (!fs::is_directory(named, unknown))
    refuse("{} is not a folder\n  Name a run folder, such as runs/net.", named.string());
  const fs::path above = fs::canonical(named, unknown).parent_path();
  const fs::path run =
      above.filename() == "checkpoints" && folder_name(named).starts_with("step-") ? above.parent_path() : named;
  if (!fs::exists(run / MetricsFile::name, unknown)) {
    refuse("{} has no {}, so it holds no run\n  Name a run folder, such as runs/net.", run.string(), MetricsFile::name);
  }
  // So that a file that cannot be read is an error, and not an empty report.
  File(run / MetricsFile::name, O_RDONLY, ExitCode::storage).size();
  return run;
}

}  // namespace

fs::path write_report(const fs::path& run, const std::optional<std::string>& failure) {
  History history = report::read_history(run);
  std::error_code unknown;
  history.name = folder_name(fs::canonical(run, unknown));
  if (failure && !history.end) {
    history.end = {.step = history.last_step,
                   .status = RunStatus::failed,
                   .verdict = Verdict::undecided,  // The guards' own was lost with rank 0.
                   .summary = *failure};
    MetricsFile(run / MetricsFile::name).publish(*history.end);
  }
  if (!may_replace(run / report_name, is_report)) {
    refuse("{} is already there, and is not a report", (run / report_name).string());
  }
  write_file_atomically(run / report_name, page_of({&history, 1}));
  return run / report_name;
}

fs::path write_report(std::span<const std::string> runs, const std::optional<std::string>& out) {
  std::vector<fs::path> folders(runs.size());
  std::ranges::transform(runs, folders.begin(), run_folder_of);
  if (folders.size() == 1 && !out) return write_report(folders.front());

  std::vector<History> histories;
  for (const fs::path& folder : folders) {
    const bool ambiguous = std::ranges::count(folders, folder_name(folder), folder_name) > 1;
    histories.push_back(report::read_history(folder));
    histories.back().name = ambiguous ? folder.string() : folder_name(folder);
  }
  fs::path path = out.value_or(report_name);
  if (std::error_code absent; fs::is_fifo(path, absent) || fs::is_character_file(path, absent)) {
    File(path, O_WRONLY, ExitCode::bad_input).write(page_of(histories));
    return path;
  }
  AtomicFile draft(prepare_destination({.out = path, .kind = "a report", .recognises = is_report}),
                   ExitCode::bad_input);
  draft.file().write(page_of(histories));
  draft.commit();
  return path;
}

}  // namespace lockstep
