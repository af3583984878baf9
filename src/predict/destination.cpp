#include "lockstep/predict/destination.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <vector>

#include "lockstep/core/error.hpp"
#include "lockstep/observe/metrics_file.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

using Row = std::vector<std::string>;

/// Takes a row off `table`, without any quote marks. None if it has no line end, as the last of a file's head may not.
std::optional<Row> take_row(std::string_view& table) {
  Row cells(1);
  bool quoted = false;
  while (!table.empty()) {
    const char letter = table.front();
    table.remove_prefix(1);
    if (letter == '\n' && !quoted) return cells;
    if (letter == '"') {
      quoted = !quoted;
    } else if (letter == ',' && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
    }
  }
  return std::nullopt;
}

/// Whether the outputs are all numbers, or else the likeliest class and then each one's probability.
bool are_outputs(std::span<const std::string> columns, std::span<const std::string> cells) {
  const bool has_class = columns.front() == "prediction" && columns.size() > 1;
  double highest = 0;
  double of_class = -1;
  for (size_t i = has_class ? 1 : 0; i < cells.size(); ++i) {
    double number = 0;
    const char* end = cells[i].data() + cells[i].size();
    if (cells[i].empty() || std::from_chars(cells[i].data(), end, number).ptr != end) return false;
    if (!has_class) continue;
    if (std::isnan(number)) return cells.front().empty();
    highest = std::max(highest, number);
    const std::string name = columns[i].substr(std::string_view("p_").size());
    if (cells.front() == name || cells.front() == "'" + name) of_class = std::max(of_class, number);
  }
  return !has_class || of_class == highest;
}

bool names_file(const Json& setting, const fs::path& file) {
  if (setting.is_structured()) {
    return std::any_of(setting.begin(), setting.end(), [&](const Json& inner) { return names_file(inner, file); });
  }
  if (!setting.is_string()) return false;
  const fs::path path = setting.get<std::string>();
  std::error_code absent;
  return path.is_absolute() && fs::equivalent(path, file, absent);
}

}  // namespace

bool is_prediction_table(std::string_view head, std::span<const std::string> could_be_kept) {
  const Row header = take_row(head).value_or(Row(1));
  const size_t end = header.size() - (header.back() == "file" ? 1 : 0);
  const auto opens_outputs = [](const std::string& name) { return name == "prediction" || name == "prediction_0"; };
  const auto opening = std::find_if(header.rbegin(), header.rend(), opens_outputs);
  if (opening == header.rend()) return false;
  const size_t start = header.rend() - opening - 1;
  const std::span columns = std::span(header).subspan(start, end - start);

  const auto is_output = [&](const std::string& name) {
    return name.starts_with("p_") || (columns.front() == "prediction_0" && name.starts_with("prediction_"));
  };
  const auto is_kept = [&](const std::string& name) { return std::ranges::count(could_be_kept, name) > 0; };
  if (!std::ranges::all_of(columns.subspan(1), is_output)) return false;
  if (columns.size() == 1 && !std::ranges::all_of(std::span(header).first(start), is_kept)) return false;
  while (const std::optional<Row> row = take_row(head)) {
    if (row->size() != header.size() || !are_outputs(columns, std::span(*row).subspan(start, end - start)))
      return false;
  }
  return true;
}

std::vector<std::string> columns_beside_features(const SavedRun& run) {
  const SourceNames& names = run.options.data.names;
  std::vector<std::string> columns = names.ignored_columns;
  if (names.label_column) columns.push_back(*names.label_column);
  return columns;
}

// NumPy ends a shape with a comma only if it has one axis, and predictions have at least two.
bool is_prediction_array(std::string_view head) {
  const size_t start = head.find("'shape': (");
  const size_t end = head.find(')', start);
  if (!head.starts_with("\x93NUMPY") || end == std::string_view::npos) return false;
  const std::string_view shape = head.substr(start, end - start);
  return shape.ends_with(',') && std::ranges::count(shape, ',') > 1;
}

void refuse_data_of(const SavedRun& run, const fs::path& out) {
  // --set may have named other files than the checkpoint does.
  if (names_file(run.options.config->at("data"), out) || names_file(Json::parse(run.identity.config).at("data"), out)) {
    refuse("--out is the run's own data, {}. Choose another name.", out.string());
  }
}

bool is_users_config(const fs::path& file, std::string_view head) {
  std::error_code absent;
  const fs::path real = fs::canonical(file, absent);
  if (real.filename() == "config.json" && fs::exists(real.parent_path() / MetricsFile::name, absent)) return false;
  const Json config = Json::parse(head, nullptr, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  // What cannot be parsed is a broken config only if it is small, and is no JSON Lines.
  constexpr size_t largest_config = 1 << 16;
  if (config.is_discarded()) {
    return real.extension() == ".json" && head.size() < largest_config && head.find("}\n{") == std::string_view::npos;
  }
  const auto has_section = [&](const char* key) { return config.contains(key) && config.at(key).is_object(); };
  return config.empty() || (has_section("data") && !config.contains("checksum"));
}

}  // namespace lockstep
