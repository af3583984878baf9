#include "tokenizer/part.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::tokenizers {
namespace {

// Copying, comparing and writing a value all recurse.
constexpr int most_levels = 32;

bool is_deeper_than(const SortedJson& value, int levels) {
  if (!value.is_structured()) return false;
  return levels == 0 || std::any_of(value.begin(), value.end(),
                                    [&](const SortedJson& inner) { return is_deeper_than(inner, levels - 1); });
}

bool is_id(const SortedJson& value) { return value.is_number_integer() && value.get<uint64_t>() < most_ids; }

}  // namespace

SortedJson parse_object(std::string_view text, std::string_view file) try {
  SortedJson object = SortedJson::parse(text);
  if (!object.is_object()) refuse("{} is not a whole JSON object. Write or download it again.", file);
  if (is_deeper_than(object, most_levels)) refuse("{} is nested more than {} levels deep.", file, most_levels);
  return object;
} catch (const SortedJson::parse_error& error) {
  refuse("{} is not a whole JSON object, from line {} on. Correct that line, or download it again.", file,
         line_at(text, std::min(error.byte - 1, text.size())));
} catch (const SortedJson::out_of_range&) {
  refuse("{} has a number that is too large to read.", file);
}

bool Part::is_null() const { return value_->is_null(); }

bool Part::is_text() const { return value_->is_string(); }

Part Part::operator[](const std::string& key) const {
  static const SortedJson absent;
  if (!is_null() && !value_->is_object()) reject("must be an object");
  return {value_->contains(key) ? value_->at(key) : absent, file_, path_.empty() ? key : path_ + '.' + key};
}

std::vector<Part> Part::items() const {
  if (!is_null() && !value_->is_array()) reject("must be a list");
  std::vector<Part> parts;
  for (const SortedJson& item : *value_) parts.emplace_back(item, file_, fmt::format("{}[{}]", path_, parts.size()));
  return parts;
}

std::vector<std::pair<std::string, Part>> Part::members() const {
  if (!is_null() && !value_->is_object()) reject("must be an object");
  std::vector<std::pair<std::string, Part>> parts;
  for (const auto& member : value_->items()) parts.emplace_back(member.key(), (*this)[member.key()]);
  return parts;
}

void Part::for_each_id(const std::function<void(const std::string&, int32_t)>& on_token) const {
  if (!is_null() && !value_->is_object()) reject("must be an object");
  for (auto member = value_->begin(); member != value_->end(); ++member) {
    on_token(member.key(), is_id(*member) ? member->get<int32_t>() : (*this)[member.key()].id());
  }
}

std::vector<Part> Part::steps(const std::string& key) const {
  if (is_null()) return {};
  if ((*this)["type"].text() != "Sequence") return {*this};
  if ((*this)[key].is_null()) (*this)[key].reject("must be a list");
  std::vector<Part> all;
  for (const Part& item : (*this)[key].items()) {
    for (Part& step : item.steps(key)) all.push_back(std::move(step));
  }
  return all;
}

const std::string& Part::text() const {
  if (!is_text()) reject("must be a string");
  return value_->get_ref<const std::string&>();
}

std::string Part::text_or(std::string_view fallback) const { return is_null() ? std::string(fallback) : text(); }

bool Part::flag_or(bool fallback) const {
  if (is_null()) return fallback;
  if (!value_->is_boolean()) reject("must be true or false");
  return value_->get<bool>();
}

int64_t Part::count_or(int64_t fallback) const {
  if (is_null()) return fallback;
  if (!value_->is_number_integer() || value_->get<int64_t>() < 0) reject("must be a whole number, 0 or more");
  return value_->get<int64_t>();
}

int32_t Part::id() const {
  if (!is_id(*value_)) reject(fmt::format("must be an id: a whole number below {}", most_ids));
  return value_->get<int32_t>();
}

void Part::reject(std::string_view problem) const {
  if (path_.empty()) refuse("{} {}.", file_, problem);
  refuse("{}: {} {}.", file_, quote(path_), problem);
}

void Part::reject_as_unsupported() const {
  const std::string value = value_->dump(-1, ' ', /*ensure_ascii=*/true).substr(0, 200);
  reject(fmt::format("is {}, which lockstep does not implement", value));
}

}  // namespace lockstep::tokenizers
