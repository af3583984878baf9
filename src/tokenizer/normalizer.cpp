#include "tokenizer/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "lockstep/core/error.hpp"
#include "lockstep/core/utf8.hpp"

namespace lockstep::tokenizers {
namespace {

bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

utf8proc_int32_t first_code_point(std::string_view text) {
  utf8proc_int32_t code_point = 0;
  (void)utf8proc_iterate(bytes_of(text), std::ssize(text), &code_point);
  return code_point;
}

std::string mapped(std::string_view text, int form) {
  utf8proc_uint8_t* changed = nullptr;
  const auto length =
      utf8proc_map(bytes_of(text), std::ssize(text), &changed, static_cast<utf8proc_option_t>(form | UTF8PROC_STABLE));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(changed, std::free);
  if (length < 0) refuse("cannot normalize the text: {}", utf8proc_errmsg(length));
  return {reinterpret_cast<const char*>(changed), static_cast<size_t>(length)};
}

/// The first character with all that joins it: what follows is put in the form on its own.
std::string_view first_cluster(std::string_view text, int form) {
  size_t end = first_character(text).size();
  while (end < text.size()) {
    const std::string_view next = first_character(text.substr(end));
    const std::string alone = mapped(next, form);
    if (utf8proc_get_property(first_code_point(alone))->combining_class == 0 &&
        mapped(text.substr(0, end), form) + alone == mapped(text.substr(0, end + next.size()), form)) {
      break;
    }
    end += next.size();
  }
  return text.substr(0, end);
}

void append_in_form(AlignedView source, int form, AlignedText& result) {
  const std::string whole = mapped(source.text, form);
  if (whole == source.text) return result.append(source);
  if (source.origins.empty()) return result.append({.text = whole});
  for (std::string_view rest = source.text; !rest.empty();) {
    const std::string_view cluster = first_cluster(rest, form);
    result.append_for(source.slice(cluster), mapped(cluster, form));
    rest.remove_prefix(cluster.size());
  }
}

// ASCII is in every form already, and joins nothing before it. So utf8proc, which is slow, sees only the rest.
AlignedText in_form(AlignedView source, int form) {
  const std::string_view text = source.text;
  AlignedText result;
  for (auto done = text.begin(); done != text.end();) {
    auto first = std::find_if_not(done, text.end(), is_ascii);
    const auto end = std::find_if(first, text.end(), is_ascii);
    if (first != done && first != end) --first;  // It may take an accent.
    result.append(source.slice({done, first}));
    if (first != end) append_in_form(source.slice({first, end}), form, result);
    done = end;
  }
  return result;
}

AlignedText in_lowercase(AlignedView source) {
  constexpr utf8proc_int32_t capital_i_with_dot = 0x130;
  AlignedText result;
  for (std::string_view rest = source.text; !rest.empty();) {
    const AlignedView character = source.slice(first_character(rest));
    const utf8proc_int32_t letter = first_code_point(character.text);
    std::array<utf8proc_uint8_t, 4> lower{};
    const auto length = static_cast<size_t>(utf8proc_encode_char(utf8proc_tolower(letter), lower.data()));
    result.append_for(character, {reinterpret_cast<const char*>(lower.data()), length});
    if (letter == capital_i_with_dot) result.append_for(character, "\u0307");  // The one letter that becomes two.
    rest.remove_prefix(character.text.size());
  }
  return result;
}

AlignedText surrounded(AlignedView source, const Regex& pattern, std::string_view content) {
  AlignedText result;
  pattern.partition(source.text, [&](std::string_view text, bool is_match) {
    const AlignedView piece = source.slice(text);
    if (is_match) result.append_for(piece, content);
    result.append(piece);
    if (is_match) result.append_for(piece, content);
  });
  return result;
}

}  // namespace

AlignedText replaced(AlignedView source, const Regex& pattern, std::string_view content) {
  AlignedText result;
  std::string_view last_byte = source.text.substr(0, 1);
  pattern.partition(source.text, [&](std::string_view piece, bool is_match) {
    if (!is_match) result.append(source.slice(piece));
    if (is_match) result.append_for(source.slice(piece.empty() ? last_byte : piece), content);
    if (!piece.empty()) last_byte = piece.substr(piece.size() - 1);
  });
  return result;
}

Normalizer::Normalizer(const Part& description) {
  for (const Part& step : description.steps("normalizers")) add(step);
}

void Normalizer::remove(std::string pattern) {
  steps_.push_back({.kind = Step::Kind::replace, .pattern = Regex(std::move(pattern))});
}

void Normalizer::add_berts(const Part& step) {
  using enum Step::Kind;
  constexpr const char* ideographs = R"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF})"
                                     R"(\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";
  if (step["clean_text"].flag_or(true)) {
    remove(R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}])");
    steps_.push_back({.kind = replace, .pattern = Regex(fmt::format("(?! )[{}]", white_space)), .content = " "});
  }
  if (step["handle_chinese_chars"].flag_or(true)) {
    steps_.push_back({.kind = surround, .pattern = Regex(ideographs), .content = " "});
  }
  const bool lowers = step["lowercase"].flag_or(true);
  if (step["strip_accents"].flag_or(lowers)) {
    steps_.push_back({.kind = unicode_form, .form = UTF8PROC_DECOMPOSE});
    remove(R"(\p{Mn})");
  }
  if (lowers) steps_.push_back({.kind = lowercase});
}

void Normalizer::add(const Part& step) {
  using enum Step::Kind;
  const std::string& type = step["type"].text();
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    const int form = type.ends_with('C') ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE;
    steps_.push_back({.kind = unicode_form, .form = type.starts_with("NFK") ? form | UTF8PROC_COMPAT : form});
  } else if (type == "Lowercase") {
    steps_.push_back({.kind = lowercase});
  } else if (type == "BertNormalizer") {
    add_berts(step);
  } else if (type == "Prepend") {
    steps_.push_back({.kind = prepend, .content = step["prepend"].text()});
  } else if (type == "Replace") {
    steps_.push_back({.kind = replace, .pattern = Regex::read(step["pattern"]), .content = step["content"].text()});
  } else if (type == "StripAccents") {
    remove(R"(\p{M})");
  } else if (type == "Strip") {
    if (step["strip_left"].flag_or(true)) remove(fmt::format(R"(\A[{}]+)", white_space));
    if (step["strip_right"].flag_or(true)) remove(fmt::format(R"((?<![{0}])[{0}]++\z)", white_space));
  } else {
    step["type"].reject_as_unsupported();
  }
}

AlignedText Normalizer::apply(AlignedView source) const {
  AlignedText result(source);
  for (const Step& step : steps_) {
    const AlignedView text = result.view();
    if (text.text.empty()) break;
    switch (step.kind) {
      case Step::Kind::unicode_form: result = in_form(text, step.form); break;
      case Step::Kind::lowercase: result = in_lowercase(text); break;
      case Step::Kind::prepend: result = prepended(step.content, text); break;
      case Step::Kind::replace: result = replaced(text, step.pattern, step.content); break;
      case Step::Kind::surround: result = surrounded(text, step.pattern, step.content); break;
    }
  }
  return result;
}

}  // namespace lockstep::tokenizers
