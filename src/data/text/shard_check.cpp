#include "data/text/shard_check.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

#include "lockstep/core/text.hpp"
#include "lockstep/io/text_content.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

constexpr size_t tokens_to_tell = 8192;
constexpr size_t most_shards = 8;

using Counts = std::map<int32_t, int64_t>;

std::vector<int32_t> first_ids(std::span<const std::byte> shard, size_t width) {
  std::vector<int32_t> ids(std::min(shard.size() / width, tokens_to_tell));
  for (size_t i = 0; i < ids.size(); ++i) std::memcpy(&ids[i], shard.data() + (i * width), width);
  return ids;
}

std::string whole_characters(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const size_t length = utf8_length(bytes);
    text += bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

/// Whether ids below 256 are UTF-8, apart from the ends of documents and a last character that is cut short.
bool is_utf8_between_ends(const std::vector<int32_t>& ids) {
  std::string bytes = Tokenizer().decode(ids);
  std::erase(bytes, '\xFF');
  return whole_characters(bytes).size() + 3 >= bytes.size();
}

bool are_bytes_of_text(const std::vector<int32_t>& ids) {
  const auto is_of_text = [](int32_t id) { return (id >= ' ' && id <= 0xFF) || (id >= '\t' && id <= '\r'); };
  const auto is_blank = [](int32_t id) { return id == ' ' || id == '\n'; };
  // SmolLM2's digits have the ids of a space and of nine marks, and a text has more than those.
  return ids.size() >= 32 && std::ranges::all_of(ids, is_of_text) && std::ranges::any_of(ids, is_blank) &&
         std::ranges::max(ids) >= '0' && is_utf8_between_ends(ids);
}

Counts counts_of(std::span<const int32_t> ids) {
  Counts counts;
  for (const int32_t id : ids) ++counts[id];
  return counts;
}

// Made-up ids, as for a benchmark, come from no tokenizer. They are evenly spread, as a language's are not.
bool are_uneven(const Tokenizer& tokenizer, std::vector<int32_t> ids) {
  std::erase(ids, tokenizer.end_of_text());
  const Counts counts = counts_of(ids);
  return std::ranges::any_of(
      counts, [&](const auto& id) { return id.second >= (3 * std::ssize(ids) / std::ssize(counts)) + 10; });
}

std::vector<int32_t> encode_again(const Tokenizer& tokenizer, std::span<const int32_t> ids) {
  return tokenizer.encode(whole_characters(tokenizer.decode(ids)));
}

/// What does not come back when each document is decoded, and then encoded.
struct Changes {
  size_t tokens = 0;
  size_t distinct_ids = 0;
};

Changes changes_in_a_round_trip(const Tokenizer& tokenizer, std::span<const int32_t> ids) {
  const auto is_boundary = [&](int32_t id) {
    return id == tokenizer.end_of_text() || std::ranges::count(tokenizer.prefix(), id) > 0 ||
           std::ranges::count(tokenizer.suffix(), id) > 0;
  };
  Counts missing;
  for (auto start = ids.begin(); start != ids.end();) {
    const std::span document(start, std::find_if(start, ids.end(), is_boundary));
    for (const int32_t id : document) ++missing[id];
    for (const int32_t id : encode_again(tokenizer, document)) --missing[id];
    start = std::find_if_not(start + std::ssize(document), ids.end(), is_boundary);
  }
  Changes changes;
  for (const auto& [id, count] : missing) {
    if (count <= 0) continue;
    changes.tokens += count;
    ++changes.distinct_ids;
  }
  return changes;
}

/// A round trip shows nothing of a tokenizer that drops spaces, or adds to the text: its own ids spell another text.
bool keeps_text(const Tokenizer& tokenizer, std::span<const int32_t> ids) {
  const std::string words = whole_characters(tokenizer.decode(encode_again(tokenizer, ids)));
  const std::string text = fmt::format(" {0} {0}", words);
  return tokenizer.decode(tokenizer.encode(text)) == text;
}

// Other programs join lines, pad, or spell out special tokens, which changes the same few ids however often. Ids of
// another tokenizer change all over the vocabulary.
bool are_of_another_tokenizer(const Tokenizer& tokenizer, const std::vector<int32_t>& ids) {
  if (!are_uneven(tokenizer, ids) && !are_bytes_of_text(ids)) return false;
  const Changes changes = changes_in_a_round_trip(tokenizer, ids);
  return changes.tokens > 8 + (ids.size() / 20) && changes.distinct_ids > counts_of(ids).size() / 20 &&
         keeps_text(tokenizer, ids);
}

bool could_be_bytes(std::string_view head) {
  const std::vector<int32_t> ids = first_ids(std::as_bytes(std::span(head)), sizeof(uint16_t));
  if (head.size() % sizeof(uint16_t) != 0 || std::ranges::max(ids) >= Tokenizer().size()) return false;
  // A text may have a stray control character, where an array of small numbers has many.
  const auto is_control = [](int32_t id) { return id < ' ' && (id < '\t' || id > '\r') && id != '\x1b'; };
  return 10 * std::ranges::count_if(ids, is_control) <= std::ssize(ids) && is_utf8_between_ends(ids);
}

// One half of a small int32 or a round float32 is zero, which a tokenizer may take for the end of a document.
bool are_halves_of_wider_numbers(const std::vector<int32_t>& ids) {
  std::array<int32_t, 2> halves{};
  for (size_t i = 0; i < ids.size(); ++i) halves[i % 2] |= ids[i];
  return ids.size() >= 64 && std::ranges::count(halves, 0) > 0;
}

// A few words, read as ids, fit a large vocabulary too. But the bytes of real ids are control characters now and then.
bool starts_with_text(std::string_view bytes) {
  constexpr size_t long_run = 40;
  bytes = bytes.substr(0, 128);
  size_t run = 0;
  for (const unsigned char byte : bytes) {
    run = byte >= ' ' || byte == '\t' || byte == '\n' || byte == '\r' ? run + 1 : 0;
    if (run == std::min(long_run, bytes.size())) return true;
  }
  return false;
}

}  // namespace

bool could_have_written(const Tokenizer& tokenizer, std::string_view head) {
  if (could_be_bytes(head)) return true;
  const size_t width = token_bytes(tokenizer.size());
  if (tokenizer.is_bytes() || head.size() % width != 0 || starts_with_text(head)) return false;
  const std::vector<int32_t> ids = first_ids(std::as_bytes(std::span(head)), width);
  if (std::ranges::any_of(ids, [&](int32_t id) { return id < 0 || id >= tokenizer.size(); })) return false;
  if (are_halves_of_wider_numbers(ids)) return false;
  return changes_in_a_round_trip(tokenizer, ids).tokens <= ids.size() / 200 || !keeps_text(tokenizer, ids);
}

void check_fit_for_pretrained(const TokenStream& shards, const Encoding& encoding, std::optional<int64_t> vocabulary) {
  const Tokenizer tokenizer(encoding.files, "the tokenizer");
  const auto misfit_of = [&](const std::vector<int32_t>& ids) -> std::string {
    // A vocabulary that is much more than the bytes has few texts that need no other id.
    const bool is_large = (encoding.id_count > 0 ? encoding.id_count : vocabulary) > 2 * Tokenizer().size();
    if (is_large && are_bytes_of_text(ids)) return "bytes";
    if (encoding.id_count == 0) return "";
    for (const int32_t id : ids) {
      if (id < 0 || id >= encoding.id_count) return fmt::format("the id {}", static_cast<uint32_t>(id));
    }
    return !tokenizer.is_bytes() && are_of_another_tokenizer(tokenizer, ids) ? "ids that theirs gives no text" : "";
  };
  for (size_t shard = 0; shard < shards.runs.size(); shard += divide_up(shards.runs.size(), most_shards)) {
    const std::string misfit = misfit_of(first_ids(shards.runs[shard], token_bytes(encoding.id_count)));
    if (misfit.empty()) continue;
    refuse(
        "{} is from another tokenizer than the weights in \"model.init_from\": it holds {}.\n"
        "  Run `lockstep tokenize` on the text again, with the model's own as --tokenizer.",
        shards.files[shard].name(), misfit);
  }
}

}  // namespace lockstep
