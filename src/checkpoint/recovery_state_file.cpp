#include "checkpoint/recovery_state_file.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/files.hpp"
#include "lockstep/core/json_count.hpp"

namespace lockstep {
namespace {

constexpr size_t max_recovery_state_bytes = size_t{1} << 30;

[[noreturn]] void fail_as_damaged(const std::filesystem::path& file) {
  fail(ExitCode::storage,
       "{} is damaged. It records the run's rollbacks and cuts to the learning rate.\n  Mend it, or remove it to go on "
       "at the config's full rate.",
       file.string());
}

RecoveryStateFile from_json_object(const Json& object) {
  RecoveryStateFile content{.recovery = {.rollbacks = count_in(object.at("rollbacks")),
                                         .lr_scale = object.at("lr_scale").get<double>(),
                                         .cut_from = object.value("cut_from", 0.0),
                                         .cut_group_rates = object.value("cut_group_rates", std::vector<double>()),
                                         .drills = object.at("drills").get<std::vector<std::string>>(),
                                         .actions = object.at("actions").get<std::vector<std::string>>()}};
  if (object.contains("rolling_back_to")) content.rolling_back_to = count_in(object.at("rolling_back_to"));
  return content;
}

}  // namespace

RecoveryStateFile read_recovery_state(const std::filesystem::path& file) {
  const std::string text = read_file(file, max_recovery_state_bytes, ExitCode::storage);
  RecoveryStateFile content;
  try {
    content = from_json_object(parse_json(text, file.string()));
  } catch (const Error&) {
    fail_as_damaged(file);
  } catch (const Json::exception&) {
    fail_as_damaged(file);
  }
  if (content.recovery.lr_scale < 0) fail_as_damaged(file);
  return content;
}

void write_recovery_state(const std::filesystem::path& file, const RecoveryStateFile& content) {
  Json object = {{"rollbacks", content.recovery.rollbacks},
                 {"lr_scale", content.recovery.lr_scale},
                 {"cut_from", content.recovery.cut_from},
                 {"drills", content.recovery.drills},
                 {"actions", content.recovery.actions}};
  if (!content.recovery.cut_group_rates.empty()) object["cut_group_rates"] = content.recovery.cut_group_rates;
  if (content.rolling_back_to) object["rolling_back_to"] = *content.rolling_back_to;
  write_file_atomically(file, object.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n');
}

}  // namespace lockstep
