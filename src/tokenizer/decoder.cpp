#include "tokenizer/decoder.hpp"

#include <charconv>

#include "tokenizer/byte_level.hpp"
#include "tokenizer/normalizer.hpp"
#include "tokenizer/pre_tokenizer.hpp"

namespace lockstep::tokenizers {
namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
}

void decode_byte_level(std::string& token, bool /*is_first*/) { token = bytes_spelt_by(token).value_or(token); }

void decode_byte_fallback(std::string& token, bool /*is_first*/) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) token.assign(1, static_cast<char>(byte));
}

void join_by_space(std::string& token, bool is_first) { token.insert(0, is_first ? "" : " "); }

void clean_up(std::string& token, bool /*is_first*/) {
  for (const std::string_view mark : {" .", " ?", " !", " ,"}) replace_all(token, mark, mark.substr(1));
  replace_all(token, " ' ", "'");
  replace_all(token, " do not", " don't");
  for (const std::string_view end : {" n't", " 'm", " 's", " 've", " 're"}) replace_all(token, end, end.substr(1));
}

}  // namespace

Decoder::Decoder(const Part& description, bool spells_bytes) {
  if (description.is_null()) steps_.emplace_back(spells_bytes ? decode_byte_level : join_by_space);
  for (const Part& step : description.steps("decoders")) add(step);
}

void Decoder::add_strip(const Part& step) {
  const std::string& mark = step["content"].text();
  const int64_t start = step["start"].count_or(0);
  const int64_t stop = step["stop"].count_or(0);
  if (mark.empty()) step["content"].reject("must be one character");
  // A text that still grows has no end to strip yet.
  if (is_fused_ && stop > 0) step["stop"].reject_as_unsupported();
  if (is_fused_ && start > 1) step["start"].reject_as_unsupported();
  steps_.emplace_back([mark, start, stop, is_fused = is_fused_](std::string& token, bool is_first) {
    if (is_fused && !is_first) return;
    for (int64_t i = 0; i < start && token.starts_with(mark); ++i) token.erase(0, mark.size());
    for (int64_t i = 0; i < stop && token.ends_with(mark); ++i) token.erase(token.size() - mark.size());
  });
}

void Decoder::add(const Part& step) {
  const std::string& type = step["type"].text();
  if (type == "Fuse") {
    is_fused_ = true;
  } else if (type == "Strip") {
    add_strip(step);
  } else if (type == "ByteLevel") {
    steps_.emplace_back(decode_byte_level);
    has_bytes_ = is_fused_ = true;
  } else if (type == "ByteFallback" && !is_fused_) {
    steps_.emplace_back(decode_byte_fallback);
    has_bytes_ = true;
  } else if (type == "Replace" && !has_bytes_ && !is_fused_) {
    steps_.emplace_back([pattern = Regex::read(step["pattern"]), content = step["content"].text()](std::string& token,
                                                                                                   bool /*is_first*/) {
      token = replaced({.text = token}, pattern, content).view().text;
    });
  } else if (type == "Metaspace" && !is_fused_) {
    steps_.emplace_back([options = Metaspace(step)](std::string& token, bool is_first) {
      replace_all(token, options.replacement, is_first && options.prepend != Metaspace::Prepend::never ? "" : " ");
    });
  } else if (type == "WordPiece" && !is_fused_) {
    steps_.emplace_back([prefix = step["prefix"].text_or("##")](std::string& token, bool is_first) {
      if (is_first || !token.starts_with(prefix)) return join_by_space(token, is_first);
      token.erase(0, prefix.size());
    });
    if (step["cleanup"].flag_or(true)) steps_.emplace_back(clean_up);
  } else {
    step["type"].reject_as_unsupported();
  }
}

std::string Decoder::decode(std::string token, bool is_first) const {
  for (const Step& step : steps_) step(token, is_first);
  return token;
}

}  // namespace lockstep::tokenizers
