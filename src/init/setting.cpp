#include "init/setting.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/tensor_type.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep {

std::string Setting::holdout(double fraction) const {
  return holds_out
             ? fmt::format(",\n    \"holdout\": {}  // This fraction is evaluated on, and not trained on.", fraction)
             : "";
}

std::string Setting::text_file(std::string_view separator) const {
  const std::string path = "\"path\": " + written(data.path);
  return data.encoding ? fmt::format("{},{}\"encoding\": {}", path, separator, Json(*data.encoding).dump()) : path;
}

std::string Setting::init_from() const {
  const bool is_hub_name = data.model_folder && *data.model_folder != from;
  return is_hub_name ? quote(from.string()) : written(from);
}

std::string Setting::written(const std::filesystem::path& path) const try {
  const std::filesystem::path absolute = std::filesystem::absolute(path).lexically_normal();
  const std::filesystem::path relative = absolute.lexically_proximate(folder);
  const bool plain = !relative.string().starts_with("..") && !relative.string().starts_with('~');
  return Json((plain ? relative : absolute).string()).dump();
} catch (const Json::type_error&) {
  refuse("the path {} is not valid UTF-8, so a config cannot name it. Rename it.", quote(path.string()));
}

int64_t epochs_for(int64_t steps, int64_t samples, int64_t batch) {
  return std::clamp<int64_t>(divide_up(steps, divide_up(samples, batch)), 3, 200);
}

std::string holdout_line(int64_t samples, const Setting& setting) {
  return samples < 10 ? "" : setting.holdout(samples < 20'000 ? 0.2 : 0.1);
}

std::string describe_task(const TableOutline& table) {
  const size_t classes = table.class_counts.size();
  return fmt::format("The label is the column {}: {}", quote(table.label),
                     classes > 0 ? fmt::format("one of {} classes", classes) : "a number");
}

std::string table_keys(const TableOutline& table, const OutlineRequest& data) {
  std::string keys;
  const auto add = [&](std::string_view comment, std::string_view key, const Json& value) {
    keys += fmt::format(",\n      // {}\n      \"{}\": {}", comment, key, value.dump());
  };
  add("The column to predict.", "label", table.label);
  if (!table.header) add("The file has no line of names, so its columns are \"1\", \"2\" and so on.", "header", false);
  if (table.aligned_by_spaces) add("Runs of spaces separate the columns.", "delimiter", " ");
  if (data.decimal) add("The decimal mark.", "decimal", *data.decimal);
  if (!table.ignore.empty()) add("As they are written, these would teach the model nothing.", "ignore", table.ignore);
  if (!table.categorical.empty())
    add("In these, a number or an NA is a category like any other.", "categorical", table.categorical);
  if (table.incomplete_rows > 0 && table.text) {
    add(fmt::format("The label is missing in {}.", count_of(table.incomplete_rows, "row")), "missing", "drop");
  } else if (table.incomplete_rows > 0) {
    const bool rare_class =
        !table.class_counts.empty() && std::ranges::min(table.class_counts) <= table.incomplete_rows;
    add(fmt::format("Values are missing in {}. \"drop\" leaves such rows out, and \"impute\" fills them in.",
                    count_of(table.incomplete_rows, "row")),
        "missing", 20 * table.incomplete_rows < table.rows && !rare_class ? "drop" : "impute");
  }
  return keys;
}

std::string loss_line(std::span<const int64_t> class_counts) {
  if (class_counts.empty()) return R"("loss": {"type": "mse"},)";
  if (std::ranges::max(class_counts) <= 10 * std::ranges::min(class_counts))
    return R"("loss": {"type": "cross_entropy"},)";
  return R"("loss": {"type": "cross_entropy", "class_weights": "balanced"},  // Some classes are rare.)";
}

}  // namespace lockstep
