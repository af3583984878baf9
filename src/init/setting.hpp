#pragma once

// The pieces that starting configs share.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "lockstep/data/outline.hpp"

namespace lockstep {

/// What a config depends on beside the outline.
struct Setting {
  OutlineRequest data;
  std::filesystem::path from;    ///< As the user gave it, if they did.
  std::filesystem::path folder;  ///< The config's.
  bool holds_out = true;

  std::string holdout(double fraction) const;
  /// The keys that say where a file of text is, and how to decode it.
  std::string text_file(std::string_view separator = " ") const;
  /// The value of `model.init_from`, in quotes.
  std::string init_from() const;
  /// In quotes. Relative if it lies within the config's folder, so that the two can move together.
  std::string written(const std::filesystem::path& path) const;
};

int64_t epochs_for(int64_t steps, int64_t samples, int64_t batch);
std::string holdout_line(int64_t samples, const Setting& setting);
/// The label, and whether it holds classes.
std::string describe_task(const TableOutline& table);
std::string table_keys(const TableOutline& table, const OutlineRequest& data);
/// Without classes, for a number.
std::string loss_line(std::span<const int64_t> class_counts);

}  // namespace lockstep
