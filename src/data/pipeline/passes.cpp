#include "lockstep/data/passes.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <iterator>

#include "lockstep/core/hash.hpp"
#include "lockstep/core/json.hpp"

namespace lockstep {
namespace {

constexpr uint64_t most_quick_bytes = uint64_t{8} << 30U;
constexpr std::chrono::seconds longest_wait{20};
constexpr std::chrono::seconds longest_hurried_wait{1};

[[noreturn]] void refuse_as_foreign(const char* file) {
  refuse("the checkpoint's {} is not as lockstep writes it.", file);
}

template <typename Number>
Number take_number_line(std::string_view& text) {
  Number number = 0;
  const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  if (problem != std::errc{} || !text.starts_with('\n')) refuse_as_foreign(split_file);
  text.remove_prefix(1);
  return number;
}

}  // namespace

std::string to_text(const Split& split) {
  std::string text = fmt::format("{}\n", split.key);
  for (const int64_t place : split.places) fmt::format_to(std::back_inserter(text), "{}\n", place);
  return text;
}

std::shared_ptr<const Split> split_from_files(const NamedFiles& files) {
  if (!files.contains(split_file)) return nullptr;
  std::string_view text = files.at(split_file);
  Split split{.key = take_number_line<uint64_t>(text)};
  while (!text.empty()) {
    const auto place = take_number_line<int64_t>(text);
    if (place <= (split.places.empty() ? -1 : split.places.back())) refuse_as_foreign(split_file);
    split.places.push_back(place);
  }
  return std::make_shared<const Split>(std::move(split));
}

ContentHashes::ContentHashes(std::vector<ContentPart> parts, std::string_view stored) : parts_(std::move(parts)) {
  if (stored.empty()) {
    for (const ContentPart& part : parts_) records_.push_back({.stamp = part.stamp});
    return;
  }
  const Json content = parse_json(stored, content_file);
  try {
    for (const Json& part : content.at("parts")) {
      records_.push_back({.stamp = part.at(0).get<uint64_t>()});
      if (part.size() > 1) records_.back().hash = part.at(1).get<uint64_t>();
    }
    content.at("other_hosts").get_to(good_versions_);
  } catch (const Json::exception&) {
    refuse_as_foreign(content_file);
  }
}

std::string ContentHashes::version() const {
  uint64_t hash = 0;
  for (const ContentPart& part : parts_) hash = hash_bytes(std::as_bytes(std::span(&part.stamp, 1)), hash);
  return to_hex(hash);
}

bool ContentHashes::is_quick() const {
  uint64_t bytes = 0;
  for (const ContentPart& part : parts_) bytes += part.bytes;
  return bytes <= most_quick_bytes;
}

ContentHashes::Comparison ContentHashes::compare() {
  if (records_.size() != parts_.size()) return {.changed = parts_.back().name};
  const bool known = good_versions_.contains(version());
  Comparison comparison;
  for (size_t i = 0; i < parts_.size(); ++i) {
    const ContentPart& part = parts_[i];
    Record& record = records_[i];
    if (!known && record.stamp != part.stamp) {
      if (record.hash && *record.hash != part.hash()) return {.changed = part.name};
      if (!record.hash && comparison.unproven.empty()) comparison.unproven = part.name;
    }
    record.stamp = part.stamp;
  }
  return comparison;
}

void ContentHashes::set_good_versions(std::set<std::string> versions) { good_versions_ = std::move(versions); }

void ContentHashes::hash_missing(const std::stop_token& stop) {
  for (size_t i = 0; i < parts_.size() && !stop.stop_requested(); ++i) {
    if (records_[i].hash) continue;
    const uint64_t hash = parts_[i].hash();
    const std::scoped_lock lock(mutex_);
    records_[i].hash = hash;
  }
}

void ContentHashes::complete() { hash_missing({}); }

void ContentHashes::complete_in_background() {
  running_ = true;
  wait_until_ = std::chrono::steady_clock::now() + (is_quick() ? longest_wait : std::chrono::seconds(0));
  thread_ = std::jthread([this](const std::stop_token& stop) {
    try {
      hash_missing(stop);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): training reads the same files, and reports it.
    }
    const std::scoped_lock lock(mutex_);
    running_ = false;
    finished_.notify_all();
  });
}

void ContentHashes::wait(const std::function<bool()>& must_hurry) {
  using Clock = std::chrono::steady_clock;
  std::unique_lock lock(mutex_);
  while (running_ && Clock::now() < wait_until_) {
    if (must_hurry()) wait_until_ = std::min(wait_until_, Clock::now() + longest_hurried_wait);
    finished_.wait_for(lock, std::chrono::milliseconds(50));
  }
}

std::string ContentHashes::text() {
  const std::scoped_lock lock(mutex_);
  Json parts = Json::array();
  for (const Record& record : records_) {
    parts.push_back(record.hash ? Json::array({record.stamp, *record.hash}) : Json::array({record.stamp}));
  }
  return Json{{"parts", parts}, {"other_hosts", good_versions_}}.dump() + '\n';
}

}  // namespace lockstep
