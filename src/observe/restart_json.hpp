#pragma once

#include <nlohmann/json.hpp>

#include "lockstep/core/events.hpp"
#include "lockstep/core/json.hpp"
#include "lockstep/core/json_count.hpp"

namespace lockstep {

/// Its line of metrics.jsonl.
inline Json restart_json(const RestartEvent& restart) {
  return {{"event", "restart"},
          {"step", restart.step},
          {"lost_hosts", restart.lost_hosts},
          {"lost_after_step", restart.lost_after_step},
          {"time", restart.time},
          {"reason", restart.reason},
          {"steps_repeated", restart.steps_repeated()},
          {"seconds", restart.seconds ? Json(*restart.seconds) : Json()},
          {"hosts", restart.hosts}};
}

inline RestartEvent restart_in(const Json& line) {
  const Json& seconds = line.at("seconds");
  return {.step = count_in(line.at("step")),
          .lost_hosts = line.at("lost_hosts").get<std::vector<std::string>>(),
          .lost_after_step = count_in(line.at("lost_after_step")),
          .time = line.at("time"),
          .reason = line.at("reason"),
          .seconds = seconds.is_null() ? std::nullopt : std::optional(seconds.get<double>()),
          .hosts = line.at("hosts").get<std::vector<std::string>>()};
}

}  // namespace lockstep
