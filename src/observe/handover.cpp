#include "lockstep/observe/handover.hpp"

#include <nlohmann/json.hpp>

#include <chrono>
#include <cstdlib>

#include "lockstep/core/error.hpp"
#include "lockstep/core/json.hpp"
#include "observe/restart_json.hpp"

namespace lockstep {

std::string Handover::encode() const {
  Json text{{"full_ranks", full_ranks}, {"restarts", Json::array()}, {"folder_host", folder_host},
            {"has_folder", has_folder}, {"holder", holder},          {"saved_step", saved_step}};
  for (const RestartEvent& restart : restarts) text["restarts"].push_back(restart_json(restart));
  return text.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Handover Handover::receive() try {
  const char* given = std::getenv(variable);
  if (given == nullptr) return {};
  const Json text = Json::parse(given);
  Handover handover{.full_ranks = text.at("full_ranks"),
                    .folder_host = text.at("folder_host"),
                    .has_folder = text.at("has_folder"),
                    .holder = text.at("holder"),
                    .saved_step = text.at("saved_step")};
  for (const Json& restart : text.at("restarts")) handover.restarts.push_back(restart_in(restart));
  return handover;
} catch (const Json::exception&) {
  refuse("{} is not as lockstep-run sets it\n  Unset it, and use the same lockstep on all hosts.", variable);
}

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace lockstep
