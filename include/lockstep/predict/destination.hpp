#pragma once

// Which files `predict` and `init --force` may replace.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/setup/saved_run.hpp"

namespace lockstep {

/// Whether a table has the columns of predictions, and rows that nobody has corrected. One column "prediction" may be
/// a user's label, so all the columns before it must then be among `could_be_kept`.
bool is_prediction_table(std::string_view head, std::span<const std::string> could_be_kept);

/// The label and the ignored columns of a run's table, which are what --keep is for.
std::vector<std::string> columns_beside_features(const SavedRun& run);

/// Whether an array has the header that `predict` writes, which differs from NumPy's.
bool is_prediction_array(std::string_view head);

/// Refuses a file that the run reads its data from, even one that `predict` once wrote.
void refuse_data_of(const SavedRun& run, const std::filesystem::path& out);

/// Whether `file`, which starts with `head`, is a config, sound or not, and no run's record of its own.
bool is_users_config(const std::filesystem::path& file, std::string_view head);

}  // namespace lockstep
