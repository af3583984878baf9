#include "lockstep/runtime/executor.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/exchange/fixed_point_scales.hpp"
#include "runtime/inspect/profiler.hpp"
#include "runtime/sparse_embedding/id_numbering.hpp"
#include "runtime/step/report_reader.hpp"
#include "runtime/step/step_program.hpp"
#include "runtime/stored_tensors.hpp"

namespace lockstep {
namespace {

TensorType count_type() { return {.shape = {1}, .dtype = DType::i64}; }

double milliseconds(Clock::duration time) { return std::chrono::duration<double, std::milli>(time).count(); }

}  // namespace

class Executor::Pipeline {
 public:
  explicit Pipeline(Resources& resources)
      : resources_(resources),
        layout_(resources.plans.input.records),
        buffers_(resources),
        moments_(resources, buffers_),
        updater_(resources, buffers_, moments_),
        scales_(layout_.ranges()) {
    if (const std::vector<IdGroup>& groups = resources.plans.flat.groups; !groups.empty()) {
      numbering_.emplace(groups, resources.model.sample(), full_batch());
    }
    for (Flight& flight : flights_) {
      flight.records = resources.device.backend->allocate_staging(layout_.bytes());
      flight.done = resources.device.backend->make_event();
    }
  }

  void record_into(Profile& profile) { profiler_.emplace(resources_, profile); }

  void submit(const Batch& given, const StepRequest& request) {
    expect(in_flight() < report_lag, "a report is read before its place is needed again");
    const Clock::time_point start = Clock::now();
    const Batch batch = resources_.own_share(numbering_ ? numbering_->renumber(given) : given);
    PreparedStep& step = prepared_for(batch);
    fill(resources_.feeder.stage(batch, step.parts), batch, request);
    resources_.feeder.send();

    if (request.nan_gradient_on_rank) {
      queue_drill(batch, *request.nan_gradient_on_rank);
    } else if (profiler_) {
      profiler_->run(step.program, batch, start, request.data_ms);
    } else {
      queue(step, batch);
    }

    Flight& flight = flights_[submitted_++ % report_lag];
    flight.step = batch.step;
    flight.samples = batch.global_samples;
    stream().copy(flight.records->data(), buffers_.record_memory->data(), layout_.bytes());
    stream().record(*flight.done);
    flight.finish = resources_.device.backend->is_host() ? std::optional(Clock::now()) : std::nullopt;
    spent_.submitting += Clock::now() - start;
  }

  int64_t in_flight() const { return submitted_ - landed_; }

  Clock::time_point last_finish() const { return last_finish_; }

  const StepReport& next_report() {
    const Flight& flight = land();
    last_finish_ = flight.finish.value_or(Clock::now());
    const Records records = layout_.view(flight.records->data());
    report_.step = flight.step;
    report_.samples = flight.samples;
    read_report(records, resources_.workload, resources_.plans.flat.trained, report_);
    if (report_.outcome == StepOutcome::rescale) scales_.adapt(records.ranges);
    if (report_.outcome != StepOutcome::applied) abandon();
    return report_;
  }

  void abandon() {
    while (in_flight() > 0) land();
    static_assert(static_cast<int>(StepOutcome::applied) == 0);
    stream().zero(&buffers_.records.state->outcome, sizeof(double));  // Releases the latch.
    resources_.queue.finish();
  }

  std::vector<HostTensor> optimizer_state() const {
    std::vector<HostTensor> tensors{HostTensor::zeros("step", count_type())};
    tensors.front().values<int64_t>()[0] = std::llround(resources_.queue.download(buffers_.records.state).updates);
    moments_.save(tensors);
    scales_.save(tensors);
    return tensors;
  }

  void set_optimizer_state(std::span<const HostTensor> tensors) {
    // Adam has one count for all tensors. With a late count and moments of 0, a thawed tensor would take steps of up to
    // six times the rate.
    const bool starts_anew = resources_.workload.rule.optimizer != ops::Optimizer::sgd && !moments_.are_all_in(tensors);
    const std::span<const HostTensor> kept = starts_anew ? std::span<const HostTensor>() : tensors;
    moments_.restore(kept);
    const HostTensor* count = find_tensor(kept, "step", count_type());
    const ops::StepState state{.updates = count != nullptr ? static_cast<double>(count->values<int64_t>()[0]) : 0};
    resources_.queue.upload(buffers_.records.state, std::as_bytes(std::span(&state, 1)));
    scales_.restore(tensors);
  }

 private:
  struct PreparedStep {
    std::vector<Share> parts;
    Program program;
    bool has_run = false;
    std::unique_ptr<Recording> recording;
  };

  struct Flight {
    std::unique_ptr<Buffer> records;
    std::unique_ptr<Event> done;
    int64_t step = 0;
    int64_t samples = 0;
    std::optional<Clock::time_point> finish;  ///< Known at once on a host back end, which runs work as it is queued.
  };

  /// Since the last step was staged.
  struct TimeSpent {
    Clock::duration submitting{};
    Clock::duration on_ranks{};  ///< Of that, waiting.
    Clock::duration on_device{};
  };

  Stream& stream() const { return resources_.queue.stream(); }
  int64_t full_batch() const { return std::min(resources_.workload.global_batch, resources_.workload.train_samples); }

  PreparedStep& prepared_for(const Batch& batch) {
    const auto [entry, is_new] = steps_.try_emplace(batch.global_samples);
    if (is_new) {
      entry->second.parts = training_parts(resources_.workload, batch.samples);
      entry->second.program =
          build_step(resources_, buffers_, updater_, {.global_samples = batch.global_samples}, spent_.on_ranks);
    }
    return entry->second;
  }

  void fill(std::byte* input, const Batch& batch, const StepRequest& request) {
    const InputLayout& layout = resources_.plans.input;
    for (size_t group = 0; group < layout.group_rows.size(); ++group) {
      const RowIds ids = layout.row_ids(input, group);
      numbering_->write_ids(group, 0, ids.read);
      numbering_->write_ids(group, -1, ids.written);
    }

    const InputHeader header = layout.header(input);
    *header.control = {.learning_rate = request.learning_rate,
                       .max_loss = request.limits.max_loss,
                       .max_grad_norm = request.limits.max_grad_norm,
                       .skip_nonfinite = request.limits.skip_nonfinite ? 1.0 : 0.0,
                       .clip_grad_norm = request.limits.clip_grad_norm,
                       .ordinary_targets = request.limits.ordinary_targets};
    scales_.write(header.scales);

    std::fill_n(header.records, layout_.fresh_bytes(), std::byte{0});
    const Records first_values = layout_.view(header.records);
    first_values.notes[resources_.world.rank()] = note_for(request);
    const Share slots = tally_slots(resources_.workload, resources_.sharding, batch.global_samples);
    first_values.tallies[slots.count > 0 ? slots.first : 0].loss =
        request.added_loss * static_cast<double>(batch.global_samples);
  }

  RankNote note_for(const StepRequest& request) {
    const Clock::time_point previous = std::exchange(last_submit_, Clock::now());
    const TimeSpent spent = std::exchange(spent_, {});
    return {.stop = request.stop ? 1.0 : 0.0,
            .save = request.save ? 1.0 : 0.0,
            .busy_ms = milliseconds(last_submit_ - previous - spent.on_ranks - spent.on_device),
            .data_ms = request.data_ms,
            .compute_ms = milliseconds(spent.submitting - spent.on_ranks + spent.on_device),
            .wait_ms = milliseconds(spent.on_ranks)};
  }

  // NCCL needs all ranks to launch graphs from the same capture, so only the global batch's size may decide here.
  // The first run stays uncaptured, since libraries set themselves up on first use.
  void queue(PreparedStep& step, const Batch& batch) {
    const auto queue_program = [&] { step.program.queue(stream(), resources_.world); };
    const bool is_full = batch.global_samples == full_batch();
    if (resources_.workload.capture && is_full && std::exchange(step.has_run, true) && !step.recording) {
      step.recording = stream().capture(queue_program);
    }
    if (!step.recording) return queue_program();
    resources_.world.advance("launching the step");
    step.recording->replay(stream());
  }

  void queue_drill(const Batch& batch, int victim) {
    const std::unique_ptr<Buffer> poison = resources_.device.backend->allocate(sizeof(float));
    const float nan = std::numeric_limits<float>::quiet_NaN();
    resources_.queue.upload(poison->data(), std::as_bytes(std::span(&nan, 1)));
    const StepShape shape{
        .global_samples = batch.global_samples,
        .poison = victim == resources_.world.rank() ? reinterpret_cast<float*>(poison->data()) : nullptr};
    build_step(resources_, buffers_, updater_, shape, spent_.on_ranks).queue(stream(), resources_.world);
    resources_.queue.finish();
  }

  const Flight& land() {
    expect(in_flight() > 0, "a step is in flight");
    const Flight& flight = flights_[landed_++ % report_lag];
    const Clock::time_point start = Clock::now();
    resources_.device.communicator->wait(*flight.done);
    spent_.on_device += Clock::now() - start;
    return flight;
  }

  Resources& resources_;
  RecordLayout layout_;
  TrainingBuffers buffers_;
  OptimizerState moments_;
  Updater updater_;
  FixedPointScales scales_;
  std::optional<IdNumbering> numbering_;
  std::optional<Profiler> profiler_;
  std::map<int64_t, PreparedStep> steps_;  ///< By the size of the global batch.
  std::array<Flight, report_lag> flights_;
  int64_t submitted_ = 0;
  int64_t landed_ = 0;
  Clock::time_point last_submit_ = Clock::now();
  Clock::time_point last_finish_;
  TimeSpent spent_;
  StepReport report_;
};

Executor::Executor(Runtime& runtime) : pipeline_(std::make_unique<Pipeline>(runtime.resources())) {}
Executor::~Executor() = default;

void Executor::record_into(Profile& profile) { pipeline_->record_into(profile); }
void Executor::submit(const Batch& batch, const StepRequest& request) { pipeline_->submit(batch, request); }
int64_t Executor::in_flight() const { return pipeline_->in_flight(); }
const StepReport& Executor::next_report() { return pipeline_->next_report(); }
Clock::time_point Executor::last_finish() const { return pipeline_->last_finish(); }
void Executor::abandon() { pipeline_->abandon(); }
std::vector<HostTensor> Executor::optimizer_state() const { return pipeline_->optimizer_state(); }
void Executor::set_optimizer_state(std::span<const HostTensor> tensors) { pipeline_->set_optimizer_state(tensors); }

}  // namespace lockstep
