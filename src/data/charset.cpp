#include "data/charset.hpp"

#include <algorithm>

namespace lockstep {
namespace {

/// Whether `predict` would copy guessed text to its output, or compare it with names in a script that Windows-1252
/// lacks, which the run's own data therefore was not in.
bool guess_would_garble(const SourceRequest& request) {
  if (request.use != SourceUse::predict || request.encoding == nullptr) return false;
  // In UTF-8, these bytes lead no character of Windows-1252.
  const auto is_foreign = [](unsigned char c) { return c >= 0xCC && c != 0xE2; };
  const auto& files = request.encoding->files;
  return !request.keep.empty() ||
         (files.contains("columns.json") && std::ranges::any_of(files.at("columns.json"), is_foreign));
}

}  // namespace

Charset charset_for(Charset charset, const SourceRequest& request) {
  charset.first_edition = request.edition() == 1 && !guess_would_garble(request);
  // Other data is read with the keys of the run's own, which only the command line can change.
  if (request.use != SourceUse::train && charset.setting == R"("data.train.encoding")") {
    charset.setting = "--set data.train.encoding=NAME";
    charset.is_inherited = !charset.is_from_command_line;
  }
  return charset;
}

}  // namespace lockstep
