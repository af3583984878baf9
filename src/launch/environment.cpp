#include "launch/environment.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "launch/lists.hpp"

namespace lockstep {

Variables current_environment() {
  Variables environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    environment.emplace(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  }
  return environment;
}

std::string value_of(const Variables& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found != environment.end() ? found->second : "";
}

int number_of(const Variables& environment, const std::string& name) {
  const std::string text = value_of(environment, name);
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool can_run(const std::string& program) {
  const auto is_in = [&](const std::filesystem::path& folder) {
    return ::access((folder / program).c_str(), X_OK) == 0;
  };
  if (program.find('/') != std::string::npos) return is_in({});
  return std::ranges::any_of(entries_in(value_of(current_environment(), "PATH"), ':'), is_in);
}

}  // namespace lockstep
