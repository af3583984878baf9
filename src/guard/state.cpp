#include "guard/state.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/core/error.hpp"

namespace lockstep::guard {
namespace {

[[noreturn]] void reject_state(std::string_view cause) {
  fail(ExitCode::storage,
       "the checkpoint's guard state cannot be read: {}\n  Resume with the version of lockstep that wrote it, or "
       "start again with --fresh.",
       cause);
}

template <typename Field>
void read_field(const nlohmann::json& json, Field& field) {
  // The library's own conversion of 1e99 to a whole number is undefined.
  if constexpr (std::is_same_v<Field, int64_t> || std::is_same_v<Field, std::vector<int64_t>>) {
    for (const nlohmann::json& value : json) {
      if (value.is_number_float()) reject_state(value.dump() + " is no count");
    }
  }
  json.get_to(field);
}

}  // namespace

// A field that a checkpoint lacks keeps its default, so fields may be added. None may be renamed or change its type.
// nlohmann/json has a macro for this only from 3.11 on.
#define LOCKSTEP_READ_FIELD(field) \
  if (json.contains(#field)) read_field(json.at(#field), record.field);
#define LOCKSTEP_WRITE_FIELD(field) json[#field] = record.field;
// NOLINTBEGIN(bugprone-macro-parentheses): `Record` is a type.
#define LOCKSTEP_SAVED_FIELDS(Record, ...)                                                                             \
  void from_json(const nlohmann::json& json, Record& record) { NLOHMANN_JSON_PASTE(LOCKSTEP_READ_FIELD, __VA_ARGS__) } \
  void to_json(nlohmann::json& json, const Record& record) { NLOHMANN_JSON_PASTE(LOCKSTEP_WRITE_FIELD, __VA_ARGS__) }
// NOLINTEND(bugprone-macro-parentheses)

LOCKSTEP_SAVED_FIELDS(Moments, count, sum, squares)
LOCKSTEP_SAVED_FIELDS(LossCurve, width, bins)
LOCKSTEP_SAVED_FIELDS(LossHistory, first, recent_size, curve)
LOCKSTEP_SAVED_FIELDS(Level, loss, grad_norm)
LOCKSTEP_SAVED_FIELDS(Recurrence, period, in_period, most)
LOCKSTEP_SAVED_FIELDS(SpikeState, opening, recent, highest_usual_grad_norm, calm_steps, clipped_steps, recurrence,
                      named_samples, named_clipped_targets)
LOCKSTEP_SAVED_FIELDS(SkipState, model_faults, input_faults, recent_steps)
LOCKSTEP_SAVED_FIELDS(Block, last_step, loss, starved_steps)
LOCKSTEP_SAVED_FIELDS(LayerHealth, layer, type, dead, units)
LOCKSTEP_SAVED_FIELDS(ProbeSummary, step, layers, constant_output)
LOCKSTEP_SAVED_FIELDS(Stillness, grad_norm, full_rate)
LOCKSTEP_SAVED_FIELDS(StallState, open, blocks, probes, still, warmed_up, warned)
LOCKSTEP_SAVED_FIELDS(Outlook, step, usual, learning, starved)
LOCKSTEP_SAVED_FIELDS(LossAt, step, loss)
LOCKSTEP_SAVED_FIELDS(MissedClasses, count, first_names, any_is_rare)
LOCKSTEP_SAVED_FIELDS(State, step, updates, healthy_step, smooth_loss, poisoned, peak, best_eval, last_eval,
                      nonfinite_eval_step, evaluations_without_gain, missed, curve, spike, skips, stall, outlooks,
                      actions, further_actions, losses)

std::string to_text(const State& state) { return nlohmann::json(state).dump(); }

State state_from(std::string_view text) {
  try {
    return nlohmann::json::parse(text).get<State>();
  } catch (const nlohmann::json::exception& error) {
    reject_state(error.what());
  }
}

}  // namespace lockstep::guard
