#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <memory>

#include "lockstep/core/error.hpp"
#include "model/lora/modules.hpp"

namespace lockstep::lora {

ModulePattern by_suffix(const std::string& name) {
  return {.text = name,
          .matches = [name](const std::string& module) { return module == name || module.ends_with("." + name); }};
}

ModulePattern by_regex(const std::string& regex) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::shared_ptr<pcre2_code> code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(regex.data()), regex.size(),
                                                       PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error, &offset, nullptr),
                                         pcre2_code_free);
  if (!code) {
    std::array<PCRE2_UCHAR, 256> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    refuse("{}", reinterpret_cast<const char*>(message.data()));
  }
  return {.text = regex, .matches = [code](const std::string& module) {
            const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
                pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
            const int result = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(module.data()), module.size(), 0, 0,
                                           match.get(), nullptr);
            if (result < PCRE2_ERROR_NOMATCH)
              refuse("cannot be matched with \"model.lora.target_modules\"\n  Simplify that regex.");
            return result >= 0;
          }};
}

}  // namespace lockstep::lora
