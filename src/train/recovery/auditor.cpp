#include "train/recovery/auditor.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <utility>

#include "lockstep/core/hash.hpp"
#include "lockstep/io/file_content.hpp"
#include "train/snapshot.hpp"

namespace lockstep {
namespace {

constexpr std::string_view auditing = "the audit";

bool all_say_the_same(std::span<const std::string> answers) {
  return std::ranges::adjacent_find(answers, std::not_equal_to()) == answers.end();
}

/// Collective: by rank. One that has no result gets one without tensors.
std::vector<GradientSketch> gather_sketches(World& world, const GradientSketch& mine) {
  std::string bytes(reinterpret_cast<const char*>(&mine.targets), sizeof mine.targets);
  bytes += as_text(std::as_bytes(std::span(mine.tensors)));
  std::vector<GradientSketch> all;
  for (const std::string& theirs : world.all_gather(bytes, auditing)) {
    GradientSketch& sketch = all.emplace_back();
    std::memcpy(&sketch.targets, theirs.data(), sizeof sketch.targets);
    sketch.tensors.resize(theirs.size() / sizeof(Sketch));
    std::ranges::copy(std::as_bytes(std::span(theirs)).subspan(sizeof sketch.targets),
                      std::as_writable_bytes(std::span(sketch.tensors)).begin());
  }
  return all;
}

/// Collective: `batch` with the leader's samples, which `arrays` then holds. Another host may decode an image
/// otherwise.
Batch with_leaders_samples(World& world, Batch batch, SampleArrays& arrays) {
  batch.copy_to(arrays, 0);
  for (size_t field = 0; field < arrays.fields(); ++field)
    world.broadcast(arrays.rows(field, 0, batch.samples), auditing);
  batch.arrays = &arrays;
  batch.first_row = 0;
  return batch;
}

}  // namespace

Auditor::Auditor(World& world, Runtime& runtime, const RunSetup& setup, Storage& storage, const Drills& drills)
    : world_(world), runtime_(runtime), setup_(setup), storage_(storage), drills_(drills) {
  if (!setup.workload().has_audits(world.size())) return;
  passes_.emplace(runtime);
  facts_ = {.tensors = passes_->tensors(),
            .alike = all_say_the_same(world.all_gather(passes_->arithmetic(), "comparing the ranks' processors")),
            .narrow = passes_->precision() != Precision::fp32 || setup.options.precision == PrecisionChoice::tf32};
  for (const Member& member : world.members()) facts_.hosts.push_back(member.host);
}

bool Auditor::is_due(int64_t step) const {
  return passes_ && (step == setup_.total_steps() || lockstep::is_due(step, setup_.options.distributed.audit_every));
}

Intervention Auditor::audit(int64_t step) {
  if (!passes_) return std::nullopt;
  if (step == setup_.total_steps() || !is_due(step)) return vouch_unless_found(step, compare_all_shares(step));
  const size_t share = static_cast<size_t>(step / setup_.options.distributed.audit_every) % passes_->shares();
  const Result result = compare(step, share);
  if (result.is_conclusive) had_equal_bits_.try_emplace(share, true).first->second &= result.has_equal_bits;
  return vouch_unless_found(step, result);
}

Intervention Auditor::audit_last(int64_t step) { return step == vouched_step_ ? std::nullopt : audit(step); }

Intervention Auditor::rule_out_devices(int64_t step) {
  if (!passes_) return std::nullopt;
  if (Intervention finding = compare_all_shares(step).finding) return finding;

  // Weights that a fault has ruined may leave no gradient to get wrong. The first ones do.
  constexpr size_t most_bytes_held = size_t{256} << 20U;
  size_t bytes = 0;
  for (const Parameter& parameter : setup_.model.parameters()) bytes += parameter.device_bytes();
  if (bytes > most_bytes_held) return std::nullopt;
  StateDict present;
  world_.together(auditing, [&] {
    for (const LazyTensor& weight : runtime_.weights()) present.push_back(weight.in_memory());
  });
  runtime_.set_weights(storage_.initial_weights());
  Intervention finding = compare_all_shares(step).finding;
  for (size_t parameter = 0; parameter < present.size(); ++parameter)
    runtime_.set_weight(parameter, present[parameter]);
  return finding;
}

// A copy can take as long as several steps. So beyond the first few, they get a thousandth of the time.
bool Auditor::grants_copy(int64_t step) {
  if (step != vouched_step_ || !is_cheap_to_hold(setup_.model)) return false;
  const bool has_time = copying_s_ < 0.02 + (age_.seconds() / 1000);
  if (world_.broadcast_text(has_time ? "yes" : "", auditing).empty()) return false;
  copying_s_ += 2e-4 + (1e-8 * static_cast<double>(setup_.model.parameter_count()));
  return true;
}

void Auditor::go_back(GuardEvent finding, RunLogger& logger) {
  const int64_t to_step = storage_.return_to_audited([&](int64_t step) {
    finding.to_step = step;
    return action_line(finding);
  });
  finding.to_step = to_step;
  finding.lr_scale = storage_.recovery().lr_scale;
  finding.message += fmt::format(
      "\n  The run goes back to step {}, {}. Later checkpoints are set aside.\n"
      "  Run the same command without {}, and have that tested.",
      to_step, to_step > 0 ? "the last checkpoint that is known to be sound" : "since no audit has passed a checkpoint",
      finding.rank ? "that device or its host" : "one of those devices or their hosts");
  logger.publish(finding);
  ending_ = {.step = finding.step,
             .status = RunStatus::failed,
             .summary = fmt::format("A device computed wrongly, so the steps after {} are given up.", to_step)};
  throw SharedError(ExitCode::rank_lost, finding.message);
}

Auditor::Result Auditor::compare_all_shares(int64_t step) {
  Result result;
  for (size_t share = 0; share < passes_->shares() && result.is_conclusive && !result.finding; ++share) {
    result = compare(step, share);
  }
  return result;
}

Auditor::Result Auditor::compare(int64_t step, size_t share) {
  constexpr int most_batches = 3;
  int64_t read_step = next_full_step(std::max<int64_t>(step, 1));
  for (int tried = 0; tried < most_batches; ++tried, read_step = next_full_step(read_step + 1)) {
    const Batch* batch = nullptr;
    std::string hash;
    world_.together(auditing, [&] {
      if (!reader_) reader_.emplace(setup_.data.train, setup_.sampler, passes_->sharding());
      batch = &reader_->read(read_step);
      passes_->run(*batch, share, drills_.negates_gradients());
      if (passes_->has_loss()) hash = to_hex(passes_->hash());
    });
    const std::vector<std::string> hashes = world_.all_gather(hash, auditing);
    if (!all_say_the_same(hashes)) return compare_sketches(step, *batch, share);
    if (!hash.empty()) return {.has_equal_bits = true};
  }
  return {.is_conclusive = false};
}

Auditor::Result Auditor::compare_sketches(int64_t step, const Batch& batch, size_t share) {
  AuditTrial mine;
  world_.together(auditing, [&] { mine.first = passes_->sketch(); });
  const bool are_close = gradients_agree(facts_for(share), gather_sketches(world_, mine.first));
  if (are_close && !facts_.alike) return {};
  world_.together(auditing, [&] { mine.again = compute(batch, share); });
  const std::string repeats = mine.first.tensors == mine.again.tensors ? "yes" : "no";
  if (are_close && all_say_the_same(world_.all_gather(repeats, auditing))) return {};
  if (!have_equal_weights()) return {.is_conclusive = false};  // That is for the replica check.
  return {.finding = confirm(step, batch, share, std::move(mine))};
}

Intervention Auditor::vouch_unless_found(int64_t step, const Result& result) {
  vouched_step_ = result.is_conclusive && !result.finding ? step : -1;
  if (step == vouched_step_) storage_.vouch_for(step);
  return result.finding;
}

Intervention Auditor::confirm(int64_t step, const Batch& batch, size_t share, AuditTrial first) {
  SampleArrays arrays(setup_.data.train.spec(), batch.samples);
  const Batch common = with_leaders_samples(world_, batch, arrays);
  AuditTrials mine{std::move(first)};
  world_.together(auditing, [&] {
    while (mine.size() < audit_trials) {
      passes_->with_jittered_weights(mine.size(), jittered_bits(facts_), [&] {
        mine.push_back({.first = compute(common, share), .again = compute(common, share)});
      });
    }
  });
  std::vector<AuditTrials> by_rank(world_.size());
  for (const AuditTrial& trial : mine) {
    const std::vector<GradientSketch> firsts = gather_sketches(world_, trial.first);
    const std::vector<GradientSketch> repeats = gather_sketches(world_, trial.again);
    for (size_t rank = 0; rank < by_rank.size(); ++rank) by_rank[rank].push_back({firsts[rank], repeats[rank]});
  }
  const std::optional<AuditFinding> finding =
      judge_audit(facts_for(share), step, by_rank, [&] { return ask_reference(common, share); });
  if (!finding) return std::nullopt;
  if (std::ranges::count(finding->faulty, world_.rank()) > 0) world_.mark_faulty();
  return finding->event;
}

// Two ranks of each host are asked. Any of them may be the faulty one, so the answer counts only if all give the same.
std::optional<GradientSketch> Auditor::ask_reference(const Batch& batch, size_t share) {
  GradientSketch mine;
  world_.together(auditing, [&] {
    if (world_.host_rank() >= 2) return;
    passes_->with_jittered_weights(audit_trials - 1, jittered_bits(facts_),
                                   [&] { mine = passes_->ask_reference(batch, share).value_or(GradientSketch()); });
  });
  std::vector<GradientSketch> answers = gather_sketches(world_, mine);
  std::erase_if(answers, [](const GradientSketch& answer) { return answer.tensors.empty(); });
  return !answers.empty() && gradients_agree(facts_, answers) ? std::optional(answers.front()) : std::nullopt;
}

AuditFacts Auditor::facts_for(size_t share) const {
  AuditFacts facts = facts_;
  facts.exact = facts.alike && had_equal_bits_.contains(share) && had_equal_bits_.at(share);
  return facts;
}

GradientSketch Auditor::compute(const Batch& batch, size_t share) {
  passes_->run(batch, share, drills_.negates_gradients());
  return passes_->sketch();
}

bool Auditor::have_equal_weights() {
  std::string hashes;
  world_.together(auditing, [&] {
    for (const LazyTensor& weight : runtime_.weights()) hashes += to_hex(weight.hash());
  });
  return all_say_the_same(world_.all_gather(hashes, auditing));
}

// An epoch's short last batch has plans of its own.
int64_t Auditor::next_full_step(int64_t step) const {
  return setup_.sampler.batch_size(step) < setup_.sampler.batch_size(1) ? step + 1 : step;
}

}  // namespace lockstep
