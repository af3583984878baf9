#include "data/table/text/text_source.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/pipeline/workers.hpp"
#include "data/table/label_column.hpp"
#include "data/table/parsing/words.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/tokenizer/files.hpp"

namespace lockstep {
namespace {

bool truncates_left(const Tokenizer::Files& files) {
  const auto value_at = [&](const char* file, const char* pointer) {
    const auto found = files.find(file);
    if (found == files.end()) return nlohmann::json();
    const auto content = nlohmann::json::parse(found->second, nullptr, /*allow_exceptions=*/false);
    const nlohmann::json::json_pointer place(pointer);
    return content.contains(place) ? content.at(place) : nlohmann::json();
  };
  const nlohmann::json side = value_at(tokenizers::config_file, "/truncation_side");
  return side.is_null() ? value_at(tokenizers::description_file, "/truncation/direction") == "Left" : side == "left";
}

/// What a tokenizer adds to each text, and how it cuts one that is too long.
class Framing {
 public:
  Framing(const Tokenizer& tokenizer, const Tokenizer::Files& files, int64_t context)
      : prefix_(tokenizer.prefix().begin(), tokenizer.prefix().end()),
        suffix_(tokenizer.suffix().begin(), tokenizer.suffix().end()),
        keeps_end_(truncates_left(files)) {
    // The head reads the first token, so bytes get one that is the same for all texts, like [CLS].
    if (tokenizer.is_bytes()) prefix_.push_back(tokenizer.end_of_text().value_or(0));
    room_ = context - std::ssize(prefix_) - std::ssize(suffix_);
    if (room_ < 1) {
      refuse("\"context\" is {}, which leaves no room for a text beside the tokenizer's {}.\n  Raise it.", context,
             count_of(context - room_, "special token"));
    }
  }

  int64_t special_tokens() const { return std::ssize(prefix_) + std::ssize(suffix_); }

  std::vector<int32_t> around(std::span<const int32_t> ids) const {
    if (std::ssize(ids) > room_) ids = keeps_end_ ? ids.last(room_) : ids.first(room_);
    std::vector<int32_t> framed;
    framed.reserve(ids.size() + special_tokens());
    for (const std::span<const int32_t> part : {std::span(prefix_), ids, std::span(suffix_)}) {
      framed.insert(framed.end(), part.begin(), part.end());
    }
    return framed;
  }

 private:
  std::vector<int32_t> prefix_;
  std::vector<int32_t> suffix_;
  bool keeps_end_;
  int64_t room_ = 0;
};

/// As with a tokenizer for another language.
std::optional<std::string> describe_unknown_words(const Tokenizer& tokenizer,
                                                  std::span<const std::vector<int32_t>> rows) {
  const std::optional<int32_t> unknown = tokenizer.id_of("[UNK]");
  if (!unknown) return std::nullopt;
  int64_t tokens = 0;
  int64_t unknowns = 0;
  for (const std::vector<int32_t>& row : rows) {
    tokens += std::ssize(row);
    unknowns += std::ranges::count(row, *unknown);
  }
  if (5 * unknowns <= tokens) return std::nullopt;
  return fmt::format(
      "{}% of the tokens are [UNK], so the model cannot read much of the texts.\n  Is its tokenizer made for their "
      "language?",
      100 * unknowns / tokens);
}

class LabelledTexts : public SampleSource {
 public:
  LabelledTexts(TokenizedTexts texts, std::vector<float> labels, std::vector<int64_t> lines, SourceInfo info)
      : texts_(std::move(texts)), labels_(std::move(labels)), lines_(std::move(lines)), info_(std::move(info)) {}

  const SourceInfo& info() const override { return info_; }

  void read(int64_t id, SampleKey /*key*/, SampleBuffers fields) const override {
    if (const std::span<int32_t> input = elements_of<int32_t>(fields[0]); !input.empty()) {
      std::fill(std::ranges::copy(texts_[id], input.begin()).out, input.end(), no_token);
    }
    if (!fields[1].empty()) write_label(labels_[id], info_.spec.target(), fields[1]);
  }

  SampleLength length_of(int64_t id) const override { return {.tokens = std::ssize(texts_[id])}; }
  std::string place_of(int64_t id) const override { return fmt::format("line {}", lines_[id]); }

 private:
  TokenizedTexts texts_;
  std::vector<float> labels_;
  std::vector<int64_t> lines_;
  SourceInfo info_;
};

}  // namespace

TokenizedTexts::TokenizedTexts(const Table& table, std::span<const std::string> texts, const Encoding& encoding,
                               int64_t context, int threads)
    : context_(context), rows_(texts.size()) {
  const Tokenizer tokenizer(encoding.files, "the tokenizer");
  const Framing framing(tokenizer, encoding.files, context);
  const int64_t count = std::ssize(texts);
  std::vector<int64_t> lengths(count);  // Before the cut.
  constexpr int64_t block = 256;
  Workers(threads).for_each(divide_up(count, block), [&](int64_t index) {
    for (int64_t row = index * block; row < std::min((index + 1) * block, count); ++row) {
      const std::vector<int32_t> ids = tokenizer.encode(texts[row]);
      lengths[row] = std::ssize(ids) + framing.special_tokens();
      rows_[row] = framing.around(ids);
    }
  });
  if (const auto none = std::ranges::find(lengths, 0); none != lengths.end()) {
    refuse(
        "{}, line {}: the text is empty, and the tokenizer adds no token like [CLS] that the model could read.\n"
        "  Remove the row, or use an encoder's tokenizer.",
        table.file, table.lines[none - lengths.begin()]);
  }

  summary_ = fmt::format("\n  tokens: {:.1f} in a text on average, and at most {} ({})",
                         std::accumulate(lengths.begin(), lengths.end(), 0.0) / static_cast<double>(count),
                         std::ranges::max(lengths), count_of(tokenizer.size(), "id"));
  const auto is_cut = [&](int64_t length) { return length > context; };
  if (const int64_t cut = std::ranges::count_if(lengths, is_cut); cut > 0) {
    summary_ +=
        fmt::format("\n  cut: {} of {} at the context of {}, the first in line {}", count_of(cut, "text"), count,
                    count_of(context, "token"), table.lines[std::ranges::find_if(lengths, is_cut) - lengths.begin()]);
  }
  const auto is_empty = [](const std::string& text) { return trim(text).empty(); };
  if (const int64_t empty = std::ranges::count_if(texts, is_empty); empty > 0) {
    summary_ += fmt::format("\n  empty: {}, kept as such, the first in line {}", count_of(empty, "text"),
                            table.lines[std::ranges::find_if(texts, is_empty) - texts.begin()]);
  }
  for (const auto& loss : {tokenizer.describe_loss(), describe_unknown_words(tokenizer, rows_)}) {
    if (loss) warnings_.push_back({.text = fmt::format("{}: {}", table.file, *loss), .warning = true});
  }
}

uint64_t TokenizedTexts::hash() const {
  uint64_t hash = 0;
  for (const std::vector<int32_t>& row : rows_) hash = hash_bytes(std::as_bytes(std::span(row)), hash);
  return hash;
}

std::shared_ptr<const SampleSource> labelled_texts(Table table, TokenizedTexts texts, std::vector<float> labels,
                                                   Lengths lengths, const Encoding& encoding,
                                                   const TargetRequest& targets) {
  if (const auto huge = std::ranges::find_if(labels, [](float label) { return !std::isfinite(label); });
      huge != labels.end()) {
    refuse(
        "{}: the label is too far from those of the training data to compute with.\n  Correct it, or remove the row.",
        table.describe_cell(table.lines[huge - labels.begin()], table.columns.back()));
  }
  SourceInfo info{.samples = std::ssize(table.lines),
                  .spec = input_and_target({.shape = {texts.context()}, .dtype = DType::i32}, label_type(targets),
                                           encoding.id_count),
                  .fingerprint = hash_bytes(std::as_bytes(std::span(labels)), texts.hash()),
                  .inputs_name = table.file,
                  .targets_name = table.file,
                  .encoding = encoding};
  info.spec.lengths = lengths;
  return std::make_shared<LabelledTexts>(std::move(texts), std::move(labels), std::move(table.lines), std::move(info));
}

}  // namespace lockstep
