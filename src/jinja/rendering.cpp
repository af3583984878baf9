#include "jinja/rendering.hpp"

#include <algorithm>
#include <limits>

#include "lockstep/core/text.hpp"

namespace lockstep::jinja {

void Rendering::count_repeat() {
  constexpr int64_t most = 2'000'000;
  if (++repeats > most) fault("its loops and macros run more than {}", count_of(most, "time"));
}

std::vector<const Value*> Arguments::bind(std::span<const std::string> parameters) const {
  if (positional.size() > parameters.size()) {
    fault("a call has {}, but takes {}", count_of(std::ssize(positional), "argument"), parameters.size());
  }
  std::vector<const Value*> bound(parameters.size());
  std::ranges::transform(positional, bound.begin(), [](const Value& value) { return &value; });
  for (const auto& [name, value] : named) {
    const auto index = static_cast<size_t>(std::ranges::find(parameters, name) - parameters.begin());
    if (index == parameters.size() || bound[index] != nullptr) fault("a call cannot take the argument {}", name);
    bound[index] = &value;
  }
  return bound;
}

Value Scope::find(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
    if (const Value* value = scope->variables.find(name)) return *value;
  }
  return Undefined{name};
}

std::optional<Value> Loop::advance() { return has_item(++index_) ? std::optional(items_[index_]) : std::nullopt; }

bool Loop::has_item(int64_t index) {
  while (index >= std::ssize(items_)) {
    std::optional<Value> item = fetch_();
    if (!item) return false;
    items_.push_back(std::move(*item));
  }
  return index >= 0;
}

int64_t Loop::length() {
  has_item(std::numeric_limits<int64_t>::max());
  return std::ssize(items_);
}

Value Loop::attribute(const std::string& name) {
  if (name == "index0") return index_;
  if (name == "index") return index_ + 1;
  if (name == "first") return index_ == 0;
  if (name == "last") return !has_item(index_ + 1);
  if (name == "length") return length();
  if (name == "revindex") return length() - index_;
  if (name == "revindex0") return length() - index_ - 1;
  if (name == "previtem") return has_item(index_ - 1) ? items_[index_ - 1] : Undefined{name};
  if (name == "nextitem") return has_item(index_ + 1) ? items_[index_ + 1] : Undefined{name};
  unsupported("loop." + name);
}

}  // namespace lockstep::jinja
