#include "tokenizer/regex/oniguruma.hpp"

#include <algorithm>
#include <cctype>

#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "tokenizer/regex/regex.hpp"

namespace lockstep::tokenizers {
namespace {

bool is_among(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }

class Translator {
 public:
  explicit Translator(const Part& pattern) : pattern_(pattern), rest_(pattern.text()) {}

  std::string translate() {
    std::string result(rest_.starts_with("(?i)") ? take(4) : "");
    while (!rest_.empty()) {
      if (rest_.front() == '\\') {
        result += escape();
      } else if (classes_ > 0 || rest_.front() == '[') {
        result += in_class();
      } else {
        check_construct();
        result += take(1);
      }
    }
    return result;
  }

 private:
  std::string_view take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  [[noreturn]] void reject(std::string_view construct) const {
    pattern_.reject(fmt::format("has {}, which lockstep does not implement", quote(construct)));
  }

  std::string set_of(std::string_view members) const {
    return classes_ > 0 ? std::string(members) : fmt::format("[{}]", members);
  }

  std::string escape() {
    const std::string_view both = take(2);
    const char letter = both.back();
    if (!std::isalnum(static_cast<uint8_t>(letter)) || is_among(letter, "dDfnrtAzZ")) return std::string(both);
    // Outside a class, Oniguruma counts Latin-1's superscripts and fractions as parts of words.
    const std::string word = fmt::format("{}{}", classes_ > 0 ? "" : R"(\xB2\xB3\xB9\xBC-\xBE)", word_characters);
    if (letter == 's') return set_of(white_space);
    if (letter == 'S') return classes_ > 0 ? R"(\x{180E}\S)" : fmt::format("[^{}]", white_space);
    if (letter == 'w') return set_of(word);
    if (letter == 'W' && classes_ == 0) return fmt::format("[^{}]", word);
    if (letter == 'b' && classes_ == 0) return fmt::format("(?:(?<=[{0}])(?![{0}])|(?<![{0}])(?=[{0}]))", word);
    if (letter == 'v') return R"(\x0B)";
    if (letter == 'u') return fmt::format("\\x{{{}}}", take(4));
    if (letter == 'x' && !rest_.empty() && is_among(rest_.front(), "01234567")) return std::string(both);
    if (!is_among(letter, "xpP") || !rest_.starts_with('{')) reject(both);
    const std::string_view braces = take(rest_.find('}') + 1);
    // PCRE2 takes a script's bare name to include the characters that it shares with others.
    const bool is_script = letter != 'x' && braces.size() > std::string_view("{Lu}").size();
    return fmt::format("{}{}", both, is_script ? fmt::format("{{sc:{}", braces.substr(1)) : std::string(braces));
  }

  // A class within a class adds its members.
  std::string in_class() {
    if (rest_.starts_with("&&") || rest_.starts_with("[]") || rest_.starts_with("[^]") ||
        (classes_ > 0 && (rest_.starts_with("[^") || rest_.starts_with("[:") || rest_.starts_with("[-")))) {
      reject(rest_.substr(0, 2));
    }
    const char letter = take(1).front();
    if (letter == '[' && ++classes_ > 1) return "";
    if (letter == ']' && --classes_ > 0) {
      if (rest_.starts_with('-')) reject("]-");
      return "";
    }
    return {letter};
  }

  void check_construct() const {
    if (rest_.starts_with("(?") || rest_.starts_with("(*")) {
      constexpr std::string_view same[] = {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
      if (std::ranges::none_of(same, [&](std::string_view group) { return rest_.starts_with(group); })) {
        reject(rest_.substr(0, rest_.starts_with("(?") ? 3 : 2));
      }
    }
    if (!rest_.starts_with('{')) return;
    const std::string_view count = rest_.substr(0, rest_.find_first_not_of("0123456789,", 1));
    const std::string_view after = rest_.substr(count.size());
    const bool is_exact = count.find(',') == std::string_view::npos;
    // Oniguruma repeats x{1,3}+ and may skip x{2}?, where PCRE2 only changes how they backtrack.
    if (count.starts_with("{,") || after.starts_with("}+") || (is_exact && after.starts_with("}?"))) {
      reject(rest_.substr(0, count.size() + 2));
    }
  }

  const Part& pattern_;
  std::string_view rest_;
  int classes_ = 0;  ///< How many are open.
};

}  // namespace

std::string from_oniguruma(const Part& pattern) { return Translator(pattern).translate(); }

}  // namespace lockstep::tokenizers
