#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "lockstep/core/events.hpp"
#include "lockstep/core/files.hpp"

namespace lockstep {

/// An event as one JSON object, with numbers in full precision and null for those that are not finite.
/// Empty for a `Notice`.
std::string to_json_line(const RunEvent& event);

/// Appends each event to metrics.jsonl as it happens. Any thread may publish. A failure is `ExitCode::storage`.
class MetricsFile final : public Listener {
 public:
  static constexpr const char* name = "metrics.jsonl";

  /// Cuts off a last line that a killed job left unfinished.
  explicit MetricsFile(const std::filesystem::path& path);

  void publish(const RunEvent& event) override;
  /// The last step of the job before this one, if that logged its end.
  std::optional<int64_t> earlier_end() const { return earlier_end_; }

 private:
  File file_;
  std::optional<int64_t> earlier_end_;
};

/// Keeps for the report what is too bulky for metrics.jsonl: `Details`, and the last evaluation's scores of very many
/// classes. Starts and rollbacks are repeated here, and void earlier lines in the same way.
class DetailsFile final : public Listener {
 public:
  static constexpr const char* name = "details.jsonl";

  explicit DetailsFile(const std::filesystem::path& path);

  void publish(const RunEvent& event) override;

 private:
  File file_;
  std::optional<EvalEvent> bulky_evaluation_;
};

}  // namespace lockstep
