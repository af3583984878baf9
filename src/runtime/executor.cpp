#include "lockstep/runtime/executor.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "runtime/fixed_point_scales.hpp"
#include "runtime/report_reader.hpp"
#include "runtime/step_program.hpp"

namespace lockstep {
namespace {

TensorType count_type() { return {.shape = {1}, .dtype = DType::i64}; }

}  // namespace

class Executor::Pipeline {
 public:
  explicit Pipeline(Resources& resources)
      : resources_(resources), layout_(resources.plans.input.records), buffers_(resources), scales_(layout_.ranges()) {
    for (Flight& flight : flights_) {
      flight.records = resources.device.backend->allocate_staging(layout_.bytes());
      flight.done = resources.device.backend->make_event();
    }
  }

  void submit(const Batch& batch, const StepRequest& request) {
    expect(in_flight() < report_lag, "a report is read before its place is needed again");
    PreparedStep& step = prepared_for(batch);
    fill(resources_.feeder.stage(batch, step.parts), batch, request);
    resources_.feeder.send();

    if (request.nan_gradient_on_rank) {
      queue_drill(batch, *request.nan_gradient_on_rank);
    } else {
      queue(step, batch);
    }

    Flight& flight = flights_[submitted_++ % report_lag];
    flight.step = batch.step;
    flight.samples = batch.global_samples;
    stream().copy(flight.records->data(), buffers_.record_memory->data(), layout_.bytes());
    stream().record(*flight.done);
    flight.finish = resources_.device.backend->is_host() ? std::optional(Clock::now()) : std::nullopt;
  }

  int64_t in_flight() const { return submitted_ - landed_; }

  Clock::time_point last_finish() const { return last_finish_; }

  StepReport next_report() {
    const Flight& flight = land();
    last_finish_ = flight.finish.value_or(Clock::now());
    const Records records = layout_.view(flight.records->data());
    StepReport report = read_report(records, resources_.workload, flight.step, flight.samples);
    if (report.outcome == StepOutcome::rescale) scales_.adapt(records.ranges);
    if (report.outcome != StepOutcome::applied) abandon();
    return report;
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
    for (const ParameterStore& moment : buffers_.moments) moment.download(resources_.queue, tensors);
    scales_.save(tensors);
    return tensors;
  }

  void set_optimizer_state(std::span<const HostTensor> tensors) {
    for (const ParameterStore& moment : buffers_.moments) moment.upload(resources_.queue, tensors);
    const HostTensor* count = find_tensor(tensors, "step", count_type());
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

  Stream& stream() const { return resources_.queue.stream(); }

  PreparedStep& prepared_for(const Batch& batch) {
    const auto [entry, is_new] = steps_.try_emplace(batch.global_samples);
    if (is_new) {
      entry->second.parts = training_parts(resources_.workload, batch.samples);
      entry->second.program = build_step(resources_, buffers_, {.global_samples = batch.global_samples}, waited_);
    }
    return entry->second;
  }

  void fill(const InputHeader& header, const Batch& batch, const StepRequest& request) {
    *header.control = {.learning_rate = request.learning_rate,
                       .max_loss = request.limits.max_loss,
                       .max_grad_norm = request.limits.max_grad_norm,
                       .skip_nonfinite = request.limits.skip_nonfinite ? 1.0 : 0.0};
    scales_.write(header.scales);

    std::fill_n(header.records, layout_.summed_bytes(), std::byte{0});
    const Records first_values = layout_.view(header.records);
    first_values.notes[resources_.world.rank()] = {
        .stop = request.stop ? 1.0 : 0.0, .save = request.save ? 1.0 : 0.0, .busy_ms = lap_busy_ms()};
    const Share slots = tally_slots(resources_.workload, resources_.sharding, batch.global_samples);
    first_values.tallies[slots.count > 0 ? slots.first : 0].loss =
        request.added_loss * static_cast<double>(batch.global_samples);
  }

  double lap_busy_ms() {
    const Clock::time_point previous = std::exchange(last_submit_, Clock::now());
    return std::chrono::duration<double, std::milli>(last_submit_ - previous - std::exchange(waited_, {})).count();
  }

  // NCCL needs all ranks to launch graphs from the same capture, so only the global batch's size may decide here.
  // The first run stays uncaptured, since libraries set themselves up on first use.
  void queue(PreparedStep& step, const Batch& batch) {
    const Workload& workload = resources_.workload;
    const auto queue_program = [&] { step.program.queue(stream(), resources_.world); };
    const bool is_full = batch.global_samples == std::min(workload.global_batch, workload.train_samples);
    if (workload.capture && is_full && std::exchange(step.has_run, true) && !step.recording) {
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
    build_step(resources_, buffers_, shape, waited_).queue(stream(), resources_.world);
    resources_.queue.finish();
  }

  const Flight& land() {
    expect(in_flight() > 0, "a step is in flight");
    const Flight& flight = flights_[landed_++ % report_lag];
    const Clock::time_point start = Clock::now();
    resources_.device.communicator->wait(*flight.done);
    waited_ += Clock::now() - start;
    return flight;
  }

  Resources& resources_;
  RecordLayout layout_;
  TrainingBuffers buffers_;
  FixedPointScales scales_;
  std::map<int64_t, PreparedStep> steps_;  ///< By the size of the global batch.
  std::array<Flight, report_lag> flights_;
  int64_t submitted_ = 0;
  int64_t landed_ = 0;
  Clock::time_point last_submit_ = Clock::now();
  Clock::time_point last_finish_;
  Clock::duration waited_{};
};

Executor::Executor(Runtime& runtime) : pipeline_(std::make_unique<Pipeline>(runtime.resources())) {}
Executor::~Executor() = default;

void Executor::submit(const Batch& batch, const StepRequest& request) { pipeline_->submit(batch, request); }
int64_t Executor::in_flight() const { return pipeline_->in_flight(); }
StepReport Executor::next_report() { return pipeline_->next_report(); }
Clock::time_point Executor::last_finish() const { return pipeline_->last_finish(); }
void Executor::abandon() { pipeline_->abandon(); }
std::vector<HostTensor> Executor::optimizer_state() const { return pipeline_->optimizer_state(); }
void Executor::set_optimizer_state(std::span<const HostTensor> tensors) { pipeline_->set_optimizer_state(tensors); }

}  // namespace lockstep
