#include "train/profile_report.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "lockstep/core/destination.hpp"
#include "lockstep/core/files.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/setup/broadcast.hpp"

namespace lockstep {
namespace {

using Row = std::pair<std::string, Profile::Total>;

constexpr std::array phase_names{"data", "forward", "backward", "all-reduce", "update", "in flight"};

const char* name_of(Phase phase) { return phase_names.at(static_cast<size_t>(phase)); }

std::string name_of(const Label& label) { return label.layer.empty() ? label.op : label.op + ", " + label.layer; }

// Chrome's trace format. All-reduces overlap each other, so they are its asynchronous events, which get their own
// tracks.
std::string trace_events(const Profile& profile, int rank) {
  const auto microseconds = [&](Profile::Clock::time_point time) {
    return std::chrono::duration<double, std::micro>(time - profile.origin).count();
  };
  std::string events =
      fmt::format(R"({{"name":"process_name","ph":"M","pid":{0},"args":{{"name":"rank {0}"}}}})", rank);
  for (size_t index = 0; index < profile.spans.size(); ++index) {
    const auto& [label, step, start, end] = profile.spans[index];
    const std::string common = fmt::format(R"("name":{},"cat":"{}","pid":{},"args":{{"step":{}}})",
                                           Json(name_of(*label)).dump(), name_of(label->phase), rank, step);
    if (label->phase != Phase::in_flight) {
      events += fmt::format(",\n{{{},\"ph\":\"X\",\"tid\":0,\"ts\":{:.3f},\"dur\":{:.3f}}}", common,
                            microseconds(start), microseconds(end) - microseconds(start));
      continue;
    }
    for (const auto& [edge, time] : {std::pair{'b', start}, {'e', end}}) {
      events += fmt::format(",\n{{{},\"ph\":\"{}\",\"tid\":1,\"id\":\"{}-{}\",\"ts\":{:.3f}}}", common, edge, rank,
                            index, microseconds(time));
    }
  }
  return events;
}

// The totals under each name, the slowest first.
template <typename Name>
std::vector<Row> rows_by(const Profile& profile, const Name& name) {
  std::map<std::string, Profile::Total> sums;
  for (const auto& [label, total] : profile.totals) {
    if (label.phase == Phase::in_flight) continue;
    Profile::Total& sum = sums[name(label)];
    sum.seconds += total.seconds;
    sum.flops += total.flops;
  }
  std::vector<Row> rows(sums.begin(), sums.end());
  std::ranges::stable_sort(rows, std::greater(), [](const Row& row) { return row.second.seconds; });
  return rows;
}

std::string tabulate(std::string_view heading, std::span<const Row> rows, double seconds, int64_t steps) {
  size_t width = heading.size();
  for (const Row& row : rows) width = std::max(width, row.first.size());
  std::string table = fmt::format("\n\n{:{}}  {:>9}  {:>6}  {:>8}", heading, width, "ms a step", "share", "GFLOP/s");
  for (const auto& [name, total] : rows) {
    table += fmt::format("\n{:{}}  {:9.3f}  {:5.1f}%", name, width, 1000 * total.seconds / static_cast<double>(steps),
                         100 * total.seconds / seconds);
    if (total.flops > 0) table += fmt::format("  {:8.1f}", total.flops / total.seconds / 1e9);
  }
  return table;
}

std::string summarise(const Profile& profile) {
  constexpr size_t most_layers = 20;
  const Profile::Total whole = rows_by(profile, [](const Label&) { return ""; }).front().second;
  std::vector<Row> phases = rows_by(profile, [](const Label& label) { return name_of(label.phase); });
  phases.emplace_back("all", whole);
  std::vector<Row> layers = rows_by(profile, [](const Label& label) { return name_of(label); });
  layers.resize(std::min(layers.size(), most_layers));

  std::string text = fmt::format("\nProfile of rank 0 over {}, without evaluations, probes, logging and saves.",
                                 count_of(profile.steps, "step"));
  if (profile.waits_after_each_op) {
    text +=
        "\nThe steps ran without a CUDA graph and with a wait after each op, so they were slower than they are "
        "unprofiled.";
  }
  return text + tabulate("phase", phases, whole.seconds, profile.steps) +
         tabulate("op", rows_by(profile, [](const Label& label) { return label.op; }), whole.seconds, profile.steps) +
         tabulate("slowest ops, by layer", layers, whole.seconds, profile.steps);
}

}  // namespace

Profile start_profile(World& world) {
  world.together("starting the profile", [] {});
  return {};
}

void report_profile(World& world, const Profile& profile, const RunLogger& logger, Listener& terminal) {
  constexpr std::string_view purpose = "writing the profile";
  constexpr std::string_view trace_name = "trace.json";
  if (profile.steps == 0) return;
  const std::vector<std::string> events = world.all_gather(trace_events(profile, world.rank()), purpose);
  on_leader(world, purpose, [&] {
    terminal.publish(Notice{.text = summarise(profile)});
    constexpr std::string_view opening = "{\"traceEvents\":[\n";
    std::string trace = std::string(opening) + events.front();
    for (const std::string& more : std::span(events).subspan(1)) trace += ",\n" + more;
    logger.folder().within([&](const std::filesystem::path& run) {
      if (!may_replace(run / trace_name, [&](std::string_view head) { return head.starts_with(opening); })) {
        refuse("{} is not from --profile, so it is not replaced.\n  Rename it.", (run / trace_name).string());
      }
      write_file_atomically(run / trace_name, trace + "\n]}\n");
    });
    const std::filesystem::path file = logger.folder().path() / trace_name;
    terminal.publish(
        Notice{.text = fmt::format("\nTo see every rank's first steps, open {} in Perfetto or chrome://tracing.",
                                   file.string())});
  });
}

}  // namespace lockstep
