// For tests/pytorch/test_same_jinja.py. It reads {"template", "variables"} from each line, and writes {"text"} or
// {"error"}. The time is always 2031-02-03 04:05:06.

#include <nlohmann/json.hpp>

#include <iostream>

#include "lockstep/jinja/template.hpp"

int main() try {
  using namespace lockstep;
  const std::tm now{
      .tm_sec = 6, .tm_min = 5, .tm_hour = 4, .tm_mday = 3, .tm_mon = 1, .tm_year = 131, .tm_wday = 1, .tm_yday = 33};
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = Json::parse(line);
    Json answer;
    try {
      answer["text"] =
          jinja::Template(request.at("template").get<std::string>(), "it").render(request.at("variables"), now);
    } catch (const Error& error) {
      answer["error"] = error.what();
    }
    std::cout << answer.dump() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
