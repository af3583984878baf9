#include "data/chat/chat_file.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <mutex>
#include <utility>

#include "data/pipeline/workers.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::chat {
namespace {

/// In the order of `Doubt`. Each goes on from "in 3 conversations,".
constexpr std::array<std::string_view, static_cast<size_t>(Doubt::count)> doubt_messages{
    "the chat template leaves out a system message, as it does in transformers.\n  To train with it, put its text at "
    "the start of the user's message.",
    "the chat template leaves out the assistant's thoughts, as it does in transformers.\n  To train on them, give a "
    "\"chat_template\" that prints them.",
    "the chat template leaves out what the assistant says beside a tool call, as it does in transformers.",
    "the \"arguments\" of a tool call are a text, which the chat template prints in quotes, as it does in "
    "transformers.\n  The model will learn to write them so. Give them as an object instead.",
    "a message holds the token that ends a turn, so the turn seems to end there.\n  The chat template adds that token "
    "itself. Remove it from the messages."};

/// "line 3", "lines 3, 7 and 9", or the first few "and 12 more".
std::string list_places(const std::vector<RowPlace>& places) {
  constexpr size_t most_listed = 10;
  if (places.size() == 1) return places.front().text();
  const bool share_lines = std::ranges::adjacent_find(places, {}, &RowPlace::line) != places.end();
  std::vector<std::string> numbers;
  for (size_t i = 0; i < std::min(places.size(), most_listed); ++i) {
    numbers.push_back(std::to_string(share_lines ? places[i].item : places[i].line));
  }
  if (places.size() > most_listed) numbers.push_back(fmt::format("{} more", places.size() - most_listed));
  return (share_lines ? "items " : "lines ") + join_words(numbers);
}

std::string count_conversations(size_t count) { return count_of(static_cast<int64_t>(count), "conversation"); }

std::vector<RowPlace> places_where(const ChatFile& file, const std::function<bool(const ChatSample&)>& holds) {
  std::vector<RowPlace> places;
  for (const ChatSample& sample : file.samples) {
    if (holds(sample)) places.push_back(sample.place);
  }
  return places;
}

void warn(ChatFile& file, const std::string& text) {
  file.notices.push_back({.text = fmt::format("{}: {}", file.name, text), .warning = true});
}

bool is_cut(const ChatSample& sample) { return sample.uncut_tokens > std::ssize(sample.tokens); }

void describe_cuts(ChatFile& file) {
  const std::vector<RowPlace> cut = places_where(file, is_cut);
  if (cut.empty()) return;
  const size_t context = std::ranges::find_if(file.samples, is_cut)->tokens.size();
  const int32_t longest = std::ranges::max_element(file.samples, {}, &ChatSample::uncut_tokens)->uncut_tokens;
  const std::string advice = fmt::format("Raise \"context\": the longest has {}.", count_of(longest, "token"));
  const std::vector<RowPlace> lost =
      places_where(file, [](const ChatSample& sample) { return sample.has_trained_turn && sample.targets == 0; });
  if (std::ranges::all_of(file.samples, [](const ChatSample& sample) { return sample.targets == 0; })) {
    refuse("{}: all {} lost every target when cut at the \"context\" of {}: no answer starts so early.\n  {}",
           file.name, count_conversations(lost.size()), context, advice);
  }
  warn(file, fmt::format("{} {} cut at the \"context\" of {} ({}), and {} lost every target{}.\n  An answer that is "
                         "cut does not teach the model to stop. {}",
                         count_conversations(cut.size()), cut.size() == 1 ? "was" : "were", context, list_places(cut),
                         lost.size(), lost.empty() ? "" : " (" + list_places(lost) + ")", advice));
}

void describe(ChatFile& file, const ChatEncoder& encoder) {
  int64_t tokens = 0;
  int64_t targets = 0;
  for (const ChatSample& sample : file.samples) {
    tokens += std::ssize(sample.tokens);
    targets += sample.targets;
  }
  file.notices.push_back({.text = fmt::format("{}: {}, {}, {}{}", file.name, count_conversations(file.samples.size()),
                                              count_of(tokens, "token"), count_of(targets, "target"),
                                              std::ranges::any_of(file.samples, is_cut) ? "" : ", none cut")});
  const auto untrained = places_where(file, [](const ChatSample& sample) { return !sample.has_trained_turn; });
  if (untrained.size() == file.samples.size()) {
    refuse("{} has no targets, since every message of the assistant has the weight 0.", file.name);
  }
  describe_cuts(file);
  if (!untrained.empty()) {
    warn(file, fmt::format("in {} ({}), every message of the assistant has the weight 0, which leaves no target.",
                           count_conversations(untrained.size()), list_places(untrained)));
  }
  for (size_t doubt = 0; doubt < doubt_messages.size(); ++doubt) {
    const auto places = places_where(file, [&](const ChatSample& sample) { return sample.doubts[doubt]; });
    if (places.empty()) continue;
    warn(file,
         fmt::format("in {} ({}), {}", count_conversations(places.size()), list_places(places), doubt_messages[doubt]));
  }
  if (const auto loss = encoder.tokenizer().describe_loss()) warn(file, *loss);
}

/// Names them all at once, so that a large file can be mended in one go.
void drop_bad_rows(ChatFile& file, const std::string& first_fault, bool may_skip) {
  const auto is_bad = [](const ChatSample& sample) { return sample.tokens.empty(); };
  const std::vector<RowPlace> bad = places_where(file, is_bad);
  if (bad.empty()) return;
  if (bad.size() == file.samples.size()) refuse("{}", first_fault);
  const std::string which = fmt::format("{} ({})", count_conversations(bad.size()), list_places(bad));
  if (!may_skip) {
    refuse("{}\n  In all, {} cannot be used. \"data.on_corrupt\": \"skip\" in a config leaves such rows out.",
           first_fault, which);
  }
  warn(file, fmt::format("skipped {}, as \"data.on_corrupt\" says. The first is:\n  {}", which, first_fault));
  std::erase_if(file.samples, is_bad);
}

}  // namespace

ChatFile read_chat_file(const TextContent& file, const ChatEncoder& encoder, const ReadingOptions& reading) {
  const std::vector<Row> rows = split_into_rows(file);
  if (rows.empty()) refuse("{} has no conversations.", file.name());
  ChatFile read{.name = file.name(), .samples = std::vector<ChatSample>(rows.size())};
  std::mutex mutex;
  std::pair<int64_t, std::string> first_fault{std::ssize(rows), ""};
  Workers(reading.threads).for_each(std::ssize(rows), [&](int64_t index) {
    const Row& row = rows[index];
    read.samples[index].place = row.place;
    try {
      read.samples[index] = {encoder.encode(read_conversation(parse_row(row.text))), row.place};
    } catch (const Error& error) {
      const std::string fault = fmt::format("{}, {}: {}", file.name(), row.place.text(), error.what());
      if (error.code() != ExitCode::bad_input) throw Error(error.code(), fault);
      const std::scoped_lock lock(mutex);
      if (index < first_fault.first) first_fault = {index, fault};
    }
  });
  file.check_unchanged();
  drop_bad_rows(read, first_fault.second, reading.skip_corrupt);
  describe(read, encoder);
  return read;
}

}  // namespace lockstep::chat
