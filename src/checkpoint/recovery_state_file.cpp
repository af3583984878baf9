#include "checkpoint/recovery_state_file.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/files.hpp"
#include "lockstep/core/json_count.hpp"

namespace lockstep {
namespace {

constexpr size_t max_ledger_bytes = size_t{1} << 30;

[[noreturn]] void fail_as_damaged(const std::filesystem::path& file) {
  fail(ExitCode::storage,
       "{} is damaged. It records the run's rollbacks and cuts to the learning rate.\n  Mend it, or remove it to go on "
       "at the config's full rate.",
       file.string());
}

LedgerFile from_json_object(const Json& object) {
  LedgerFile content{.ledger = {.rollbacks = count_in(object.at("rollbacks")),
                                .lr_scale = object.at("lr_scale").get<double>(),
                                .cut_from = object.value("cut_from", 0.0),
                                .cut_group_rates = object.value("cut_group_rates", std::vector<double>()),
                                .drills = object.at("drills").get<std::vector<std::string>>(),
                                .actions = object.at("actions").get<std::vector<std::string>>()}};
  if (object.contains("rolling_back_to")) content.rolling_back_to = count_in(object.at("rolling_back_to"));
  return content;
}

}  // namespace

LedgerFile read_ledger(const std::filesystem::path& file) {
  const std::string text = read_file(file, max_ledger_bytes, ExitCode::storage);
  LedgerFile content;
  try {
    content = from_json_object(parse_json(text, file.string()));
  } catch (const Error&) {
    fail_as_damaged(file);
  } catch (const Json::exception&) {
    fail_as_damaged(file);
  }
  if (content.ledger.lr_scale < 0) fail_as_damaged(file);
  return content;
}

void write_ledger(const std::filesystem::path& file, const LedgerFile& content) {
  Json object = {{"rollbacks", content.ledger.rollbacks},
                 {"lr_scale", content.ledger.lr_scale},
                 {"cut_from", content.ledger.cut_from},
                 {"drills", content.ledger.drills},
                 {"actions", content.ledger.actions}};
  if (!content.ledger.cut_group_rates.empty()) object["cut_group_rates"] = content.ledger.cut_group_rates;
  if (content.rolling_back_to) object["rolling_back_to"] = *content.rolling_back_to;
  write_file_atomically(file, object.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + '\n');
}

}  // namespace lockstep
