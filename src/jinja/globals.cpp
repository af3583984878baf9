#include <iomanip>
#include <locale>
#include <sstream>

#include "jinja/builtins.hpp"
#include "jinja/printing.hpp"
#include "lockstep/core/text.hpp"

namespace lockstep::jinja {
namespace {

Value make_range(const Arguments& arguments) {
  constexpr size_t longest = 100'000;  // The sandbox's own limit.
  const auto [first, second, third] = arguments.bind({"start", "stop", "step"}, 1);
  const int64_t stop = (second != nullptr ? second : first)->as_integer();
  const int64_t step = third != nullptr ? third->as_integer() : 1;
  if (step == 0) fault("a range has a step of 0");
  Items items;
  for (int64_t i = second != nullptr ? first->as_integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (items.size() == longest) fault("a range is longer than {}", longest);
    arguments.rendering.count_repeat();
    items.emplace_back(i);
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return {std::move(items), SequenceKind::range};
}

Value make_dict(const Arguments& arguments) {
  Entries entries;
  if (!arguments.positional.empty()) {
    const Dict* first = arguments.positional.front().get<Dict>();
    if (first == nullptr || arguments.positional.size() > 1) unsupported("making a dict from anything but a dict");
    entries = first->entries;
  }
  entries.insert(entries.end(), arguments.named.begin(), arguments.named.end());
  return Value(std::move(entries));
}

Value make_namespace(const Arguments& arguments) {
  const Value initial = make_dict(arguments);
  arguments.rendering.count_repeat();
  Namespace& space = arguments.rendering.namespaces.emplace_back();
  for (const auto& [key, value] : initial.get<Dict>()->entries) space.set(key.as_text(), value);
  return Value(&space);
}

Value strftime_now(const Arguments& arguments) {
  const std::string& format = arguments.bind({"format"}, 1).front()->as_text();
  // Python does not leave some others to the C library.
  constexpr std::string_view shared = "aAbBdeFHIjmMpSTyY%";
  for (size_t at = format.find('%'); at != std::string::npos; at = format.find('%', at + 2)) {
    if (shared.find(format[at + 1]) == std::string_view::npos) unsupported("the date format " + quote(format));
  }
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::put_time(&arguments.rendering.now, format.c_str());
  return std::move(text).str();
}

Value raise_exception(const Arguments& arguments) {
  fault("it says {}", quote(to_text(*arguments.bind({"message"}, 1).front())));
}

}  // namespace

const Namespace& global_functions() {
  static const Namespace functions = [] {
    Namespace all;
    all.set("dict", Value(Function(make_dict)));
    all.set("namespace", Value(Function(make_namespace)));
    all.set("raise_exception", Value(Function(raise_exception)));
    all.set("range", Value(Function(make_range)));
    all.set("strftime_now", Value(Function(strftime_now)));
    for (const char* name : {"cycler", "joiner", "lipsum"}) {
      all.set(name, Value(Function([name](const Arguments&) -> Value { unsupported(name); })));
    }
    return all;
  }();
  return functions;
}

}  // namespace lockstep::jinja
