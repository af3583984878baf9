#pragma once

#include <ctime>
#include <memory>
#include <string>
#include <string_view>

#include "lockstep/core/json.hpp"

namespace lockstep::jinja {

/// A chat template, in the part of Jinja that those use, and with the settings that transformers gives Jinja.
/// It renders the same text as there, or it refuses. Copies are cheap, and any thread may render.
class Template {
 public:
  /// Refusals start with `origin`, and give the line of the template.
  Template(std::string_view source, std::string origin);

  /// `variables` is an object. `now` is what `strftime_now` formats.
  /// A filter or a method that lockstep lacks is refused only when a rendering reaches it.
  std::string render(const Json& variables, const std::tm& now = {}) const;

 private:
  struct Parsed;

  std::shared_ptr<const Parsed> parsed_;
  std::string origin_;
};

}  // namespace lockstep::jinja
