#include "data/text/token_split.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "data/pipeline/holdout.hpp"
#include "lockstep/core/hash.hpp"
#include "lockstep/core/random.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/tokenizer/tokenizer.hpp"

namespace lockstep {
namespace {

// Listing their lines takes 24 bytes a line.
constexpr int64_t most_listed_tokens = int64_t{1} << 30;
// Any long prose repeats a line here and there.
constexpr double harmless_fraction = 0.01;
// A shorter line, such as a speaker's name or a closing brace, is often repeated without being a copy.
constexpr int32_t long_line = 32;
// Longer ones are cut, so that the holdout can come close to its fraction.
constexpr size_t longest_line = 256;

template <typename Token, typename Visit>
void for_each_token(std::span<const std::byte> run, const Visit& visit) {
  for (size_t at = 0; at < run.size(); at += sizeof(Token)) {
    Token token = 0;
    std::memcpy(&token, run.data() + at, sizeof token);
    visit(token);
  }
}

/// By id, whether a token ends a line or a document.
std::vector<uint8_t> find_line_ends(const TokenStream& stream, const Encoding& encoding) {
  std::vector<uint8_t> ends(std::max<int64_t>(encoding.id_count, UINT16_MAX + 1));
  if (encoding.id_count == 0) {
    const std::span<const std::byte> run = stream.runs.front();
    uint16_t lowest = UINT16_MAX;
    uint16_t highest = 0;
    for_each_token<uint16_t>(run.first(std::min<size_t>(run.size(), 1U << 21U)), [&](uint16_t token) {
      lowest = std::min(lowest, token);
      highest = std::max(highest, token);
    });
    if (highest > UINT8_MAX) {
      // Tokenizers give the end of a text their first or last id. A wrong guess still cuts all copies alike.
      constexpr uint16_t gpt2_line_feed = 198;
      ends[lowest] = ends[highest] = ends[gpt2_line_feed] = 1;
      return ends;
    }
  }
  const Tokenizer tokenizer(encoding.files, "the tokenizer");
  for (int32_t id = 0; id < std::min(tokenizer.size(), std::ssize(ends)); ++id) {
    const bool is_mark = id == tokenizer.end_of_text() || id == tokenizer.begin_of_text();
    ends[id] = is_mark || tokenizer.decode(std::span(&id, 1)).ends_with('\n') ? 1 : 0;
  }
  return ends;
}

struct Lines {
  std::vector<int32_t> starts{0};  ///< And the end of the last.
  std::vector<uint64_t> hashes;
  std::vector<int32_t> firsts;  ///< The first line with the same text.

  int32_t count() const { return static_cast<int32_t>(firsts.size()); }
  int32_t length(int32_t line) const { return starts[line + 1] - starts[line]; }
  bool are_few() const {
    int64_t distinct = 0;
    for (int32_t line = 0; line < count(); ++line) distinct += firsts[line] == line ? 1 : 0;
    return distinct < few_distinct;
  }
};

/// Is given the hash of a line's text, and the place where the line ends.
using LineVisitor = std::function<void(uint64_t hash, int64_t end)>;

/// A line takes in the ends that follow it, but they are no part of its text.
template <typename Token>
void visit_lines(const TokenStream& stream, std::span<const uint8_t> ends, const LineVisitor& visit) {
  std::array<Token, longest_line> text{};
  size_t length = 0;
  bool ended = false;
  int64_t place = 0;
  const auto finish = [&] {
    visit(hash_bytes(std::as_bytes(std::span(text).first(length))), place);
    length = 0;
  };
  for (const std::span<const std::byte> run : stream.runs) {
    for_each_token<Token>(run, [&](Token token) {
      const bool is_end = token < ends.size() && ends[token] != 0;
      if (!is_end && (ended || length == longest_line)) finish();
      if (!is_end) text[length++] = token;
      ended = is_end;
      ++place;
    });
  }
  finish();
}

struct LineReader {
  size_t width = 0;
  std::vector<uint8_t> ends;

  void visit(const TokenStream& stream, const LineVisitor& visitor) const {
    (width == sizeof(uint16_t) ? visit_lines<uint16_t> : visit_lines<uint32_t>)(stream, ends, visitor);
  }

  Lines list(const TokenStream& stream) const {
    Lines lines;
    visit(stream, [&](uint64_t hash, int64_t end) {
      lines.hashes.push_back(hash);
      lines.starts.push_back(static_cast<int32_t>(end));
    });
    lines.firsts = first_equals(lines.hashes);
    return lines;
  }
};

/// The fraction of the tail in lines that `origins` traces to before it, of those up to `longest`.
double fraction_seen(const Lines& lines, std::span<const int32_t> origins, int64_t tail, int32_t longest = INT32_MAX) {
  int64_t seen = 0;
  for (int32_t line = lines.count() - 1; line >= 0 && lines.starts[line] >= tail; --line) {
    if (lines.starts[origins[line]] < tail && lines.length(line) <= longest) seen += lines.length(line);
  }
  return static_cast<double>(seen) / static_cast<double>(lines.starts.back() - tail);
}

/// For each line, the one whose side it takes. Short ones go with the copy that they are part of, unless the text is
/// mostly a list of them.
std::vector<int32_t> find_origins(const Lines& lines, int64_t tail) {
  std::vector<int32_t> origins = lines.firsts;
  if (fraction_seen(lines, origins, tail, long_line - 1) > 0.5) return origins;
  for (int32_t line = 1; line < lines.count(); ++line) {
    if (origins[line] == line || lines.length(line) >= long_line) continue;
    const int32_t next = line + 1;
    if (next < lines.count() && lines.length(next) >= long_line && lines.firsts[next] == origins[line] + 1) continue;
    origins[line] = origins[line - 1] != line - 1 ? origins[line - 1] : line;
  }
  return origins;
}

std::vector<int64_t> choose_places(const Lines& lines, int64_t tail) {
  const std::vector<int32_t> origins = find_origins(lines, tail);
  if (lines.are_few() || fraction_seen(lines, origins, tail) < harmless_fraction) return {};

  std::vector<int32_t> weights(origins.size());
  for (int32_t line = 0; line < lines.count(); ++line) weights[origins[line]] += lines.length(line);
  const int64_t wanted = lines.starts.back() - tail;
  const int64_t most = wanted + std::min(wanted, tail / 2);
  std::vector<bool> held_out(origins.size());
  int64_t taken = 0;
  for (int32_t line = lines.count() - 1; line >= 0 && taken < wanted; --line) {
    if (taken + weights[line] > most) continue;
    held_out[line] = true;
    taken += weights[line];
  }
  std::vector<int64_t> places;
  for (int32_t line = 0; line < lines.count(); ++line) {
    if (held_out[origins[line]] != (places.size() % 2 == 1)) places.push_back(lines.starts[line]);
  }
  return places;
}

/// For each of `lines`, whether `other` has it. Short ones count as they do in `find_origins`.
std::vector<bool> find_in(const TokenStream& other, const Lines& lines, const LineReader& reader) {
  std::vector<uint64_t> sorted = lines.hashes;
  std::ranges::sort(sorted);
  const auto index_of = [&](uint64_t hash) { return std::ranges::lower_bound(sorted, hash) - sorted.begin(); };
  std::vector<bool> found(sorted.size());
  reader.visit(other, [&](uint64_t hash, int64_t) {
    const auto index = index_of(hash);
    if (index < std::ssize(sorted) && sorted[index] == hash) found[index] = true;
  });
  std::vector<bool> seen(sorted.size());
  int64_t in_short_lines = 0;
  for (int32_t line = 0; line < lines.count(); ++line) {
    seen[line] = found[index_of(lines.hashes[line])];
    if (seen[line] && lines.length(line) < long_line) in_short_lines += lines.length(line);
  }
  if (2 * in_short_lines > lines.starts.back()) return seen;
  for (int32_t line = 0; line < lines.count(); ++line) {
    if (lines.length(line) < long_line) seen[line] = seen[line] && line > 0 && seen[line - 1];
  }
  return seen;
}

double share_of(const std::vector<bool>& chosen, const Lines& lines) {
  int64_t tokens = 0;
  for (int32_t line = 0; line < lines.count(); ++line) tokens += chosen[line] ? lines.length(line) : 0;
  return static_cast<double>(tokens) / lines.starts.back();
}

constexpr int64_t sampled_tokens = int64_t{1} << 25;

/// Blocks from random places between `first` and `end`.
TokenStream sample_of(const TokenStream& stream, size_t width, int64_t first, int64_t end) {
  constexpr int64_t block = 8192;
  const int64_t stride = (end - first) / (sampled_tokens / block);
  if (stride <= block) return side_of(stream, width, {.places = {first, end}}, true);
  Split blocks;
  for (int64_t start = first; start + stride <= end; start += stride) {
    const int64_t place = start + static_cast<int64_t>(random_bits(0, start) % (stride - block));
    blocks.places.insert(blocks.places.end(), {place, place + block});
  }
  return side_of(stream, width, blocks, true);
}

/// For a corpus with too many lines to list: the tail, less the lines that come before it too. A sample decides
/// whether that is worth a pass.
std::vector<int64_t> thin_out_tail(const TokenStream& stream, int64_t tokens, int64_t tail, const LineReader& reader) {
  const Lines some = reader.list(sample_of(stream, reader.width, tail, tokens));
  if (some.are_few()) return {};
  const double chance_to_find = std::min(1.0, static_cast<double>(sampled_tokens) / static_cast<double>(tail));
  const double sampled_fraction = share_of(find_in(sample_of(stream, reader.width, 0, tail), some, reader), some);
  if (sampled_fraction < harmless_fraction * chance_to_find / 2) return {};

  const auto refuse_split = [&](std::string_view problem) {
    refuse("{} repeats documents, and its held-out tail {}.\n  Change \"data.holdout\", or give \"data.eval\" instead.",
           stream.name, problem);
  };
  if (tokens - tail > most_listed_tokens) refuse_split("is too long to be cleared of them");
  const Split plain{.places = {tail}};
  const Lines lines = reader.list(side_of(stream, reader.width, plain, true));
  const std::vector<bool> seen = find_in(side_of(stream, reader.width, plain, false), lines, reader);
  const double fraction = share_of(seen, lines);
  if (fraction < harmless_fraction) return {};
  if (fraction > 1 - harmless_fraction) refuse_split("has nothing but copies of its training part");
  std::vector<int64_t> places;
  for (int32_t line = 0; line < lines.count(); ++line) {
    if (seen[line] == (places.size() % 2 == 1)) places.push_back(tail + lines.starts[line]);
  }
  return places;
}

}  // namespace

Split split_around_duplicates(const TokenStream& stream, uint64_t fingerprint, int64_t tail, const Encoding& encoding,
                              const SourceRequest& request, std::vector<Notice>& notices) {
  const size_t width = token_bytes(encoding.id_count);
  int64_t tokens = 0;
  for (const std::span<const std::byte> run : stream.runs) tokens += static_cast<int64_t>(run.size() / width);
  Split split{.key = split_key(fingerprint, tokens, request)};
  if (const Split* stored = find_stored_split(split.key, tokens, request)) return *stored;
  if (request.edition() == 1 || tail == tokens) return split;
  const LineReader reader{.width = width, .ends = find_line_ends(stream, encoding)};
  split.places = tokens > most_listed_tokens ? thin_out_tail(stream, tokens, tail, reader)
                                             : choose_places(reader.list(stream), tail);
  if (!split.places.empty()) {
    notices.push_back({.text = stream.name + ": lines or documents repeat, so the holdout keeps copies together"});
  }
  return split;
}

TokenStream side_of(const TokenStream& stream, size_t width, const Split& split, bool held_out) {
  TokenStream side = stream;
  side.runs.clear();
  size_t turns = 0;
  int64_t place = 0;
  for (std::span<const std::byte> run : stream.runs) {
    while (!run.empty()) {
      if (turns < split.places.size() && split.places[turns] == place) ++turns;
      const int64_t count = std::min(static_cast<int64_t>(run.size() / width),
                                     turns < split.places.size() ? split.places[turns] - place : INT64_MAX);
      const size_t bytes = count * width;
      if ((turns % 2 == 1) == held_out) side.runs.push_back(run.first(bytes));
      run = run.subspan(bytes);
      place += count;
    }
  }
  return side;
}

std::vector<ContentPart> parts_of(const TokenStream& stream, bool is_sampled) {
  const auto is_large = [](std::span<const std::byte> run) { return run.size() > most_bytes_hashed; };
  if (!is_sampled && std::ranges::none_of(stream.runs, is_large)) return {};
  if (stream.memory) {
    // Beside tokenizing, hashing takes no time.
    const uint64_t hash = hash_bytes(stream.runs.front());
    return {{.name = stream.name, .stamp = hash, .hash = [hash] { return hash; }}};
  }
  std::vector<ContentPart> parts;
  for (size_t i = 0; i < stream.files.size(); ++i) stream.files[i].list_parts(stream.runs[i], parts);
  return parts;
}

}  // namespace lockstep
