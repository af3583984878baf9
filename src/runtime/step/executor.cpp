#include "lockstep/runtime/executor.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "runtime/audit/gradient_fault.hpp"
#include "runtime/inspect/profiler.hpp"
#include "runtime/plan/micro_batches.hpp"
#include "runtime/sparse_embedding/id_numbering.hpp"
#include "runtime/step/report_reader.hpp"
#include "runtime/step/step_context.hpp"
#include "runtime/stored_tensors.hpp"

namespace lockstep {
namespace {

TensorType count_type() { return {.shape = {1}, .dtype = DType::i64}; }

HostTensor count_tensor(std::string name, const ops::StepState& state) {
  HostTensor count = HostTensor::zeros(std::move(name), count_type());
  count.values<int64_t>()[0] = std::llround(state.updates);
  return count;
}

double milliseconds(Clock::duration time) { return std::chrono::duration<double, std::milli>(time).count(); }

}  // namespace

class Executor::Pipeline {
 public:
  explicit Pipeline(const StepContext& context)
      : context_(context),
        replica_(context.step.replica()),
        exchange_(context.step.exchange()),
        layout_(exchange_.record_layout()) {
    if (replica_.reads_whole_batches()) {
      numbering_.emplace(replica_.flat.groups, replica_.model.sample(), replica_.workload.full_batch());
    }
    for (Flight& flight : flights_) {
      flight.records = context.device.backend->allocate_staging(layout_.bytes());
      flight.done = context.device.backend->make_event();
    }
    for (const int64_t global : global_batch_sizes(replica_.workload.train_samples, replica_.workload.global_batch)) {
      prepare(global);
    }
  }

  void record_into(Profile& profile) { profiler_.emplace(context_, profile); }

  void submit(const Batch& given, const StepRequest& request) {
    expect(in_flight() < report_lag, "a report is read before its place is needed again");
    const Clock::time_point start = Clock::now();
    context_.world.check_peers();
    spent_.on_ranks += Clock::now() - start;
    const Batch batch = replica_.own_samples(numbering_ ? numbering_->renumber(given) : given);
    PreparedStep& step = steps_.at(batch.global_samples);
    const PassSize size = context_.step.sizes().choose(batch, step.parts, step.sizes);
    fill(context_.feeder.stage(batch, step.parts, step.sizes), batch, request);
    context_.feeder.send();

    if (request.nan_gradient_on_rank || !request.negated_gradient_on_ranks.empty()) {
      queue_drill(batch, size, request);
    } else if (profiler_) {
      profiler_->run(step.variants.at(size).program, batch, start, request.data_ms);
    } else {
      queue(step.variants.at(size), batch);
    }

    Flight& flight = flights_[submitted_++ % report_lag];
    flight.step = batch.step;
    flight.samples = batch.global_samples;
    stream().copy(flight.records->data(), exchange_.records().get(), layout_.bytes());
    stream().record(*flight.done);
    flight.finish = context_.device.backend->is_host() ? std::optional(Clock::now()) : std::nullopt;
    spent_.submitting += Clock::now() - start;
  }

  int64_t in_flight() const { return submitted_ - landed_; }

  Clock::time_point last_finish() const { return last_finish_; }

  const StepReport& next_report() {
    const Flight& flight = land();
    last_finish_ = flight.finish.value_or(Clock::now());
    report_.step = flight.step;
    report_.samples = flight.samples;
    // What an aborted NCCL leaves is arbitrary. On the CPU, a sum that was cut short still holds this host's terms.
    if (context_.world.has_lost_peers() && !context_.device.backend->is_host()) {
      std::ranges::copy(layout_.own_effect.in(flight.records->data()),
                        layout_.effect.in(flight.records->data()).begin());
    }
    read_report(flight.records->data(), exchange_, replica_, report_);
    if (report_.outcome == StepOutcome::cut_short) {
      abandon();
      throw PeerLost();
    }
    require_every_note(flight);
    if (report_.outcome == StepOutcome::rescale) exchange_.rescale(flight.records->data());
    if (report_.outcome != StepOutcome::applied) abandon();
    return report_;
  }

  void abandon() {
    while (in_flight() > 0) land();
    static_assert(static_cast<int>(StepOutcome::applied) == 0);
    stream().zero(&state()->outcome, sizeof(double));  // Releases the latch.
    context_.queue.finish();
  }

  std::vector<HostTensor> optimizer_state() const {
    std::vector<HostTensor> tensors{count_tensor("step", context_.queue.download(state()))};
    std::vector<ops::StepState> descents(layout_.descent_states.count);
    if (!descents.empty()) context_.queue.download(std::as_writable_bytes(std::span(descents)), state() + 1);
    for (const size_t parameter : descending_parameters()) {
      tensors.push_back(count_tensor(count_name(parameter), descents[replica_.descents.of(parameter)]));
    }
    context_.step.optimizer_state().save(transfer(), tensors);
    exchange_.save(tensors);
    return tensors;
  }

  bool has_average() const { return replica_.average.is_kept() && context_.queue.download(state()).averaged != 0; }

  void set_optimizer_state(std::span<const HostTensor> tensors, bool with_average) {
    const bool keeps_count = context_.step.optimizer_state().restore(transfer(), tensors);
    const auto count = [&](const std::string& name, double fallback) {
      const HostTensor* saved = keeps_count ? find_tensor(tensors, name, count_type()) : nullptr;
      return saved != nullptr ? static_cast<double>(saved->values<int64_t>()[0]) : fallback;
    };
    // The step's, and then the descents'. All that matters of the average's count is whether its next update is its
    // first.
    std::vector<ops::StepState> states(1 + layout_.descent_states.count);
    states[0] = {.updates = count("step", 0), .averaged = with_average ? 1.0 : 0.0};
    for (const size_t parameter : descending_parameters()) {
      states[1 + replica_.descents.of(parameter)].updates = count(count_name(parameter), states[0].updates);
    }
    context_.queue.upload(state(), std::as_bytes(std::span(states)));
    replica_.average.reset(stream());
    exchange_.restore(tensors);
  }

 private:
  struct Variant {
    Program program;
    Repeated whole;
  };

  struct PreparedStep {
    std::vector<Shard> parts;
    std::vector<PassSize> sizes;  ///< Of those, in the step that is being queued.
    std::map<PassSize, Variant> variants;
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

  Stream& stream() const { return context_.queue.stream(); }
  ops::StepState* state() const { return layout_.state.in(exchange_.records()).get<ops::StepState>(); }
  /// The trained ones, if there are descents. Each then has a count of its own in a checkpoint, as in PyTorch.
  std::span<const size_t> descending_parameters() const {
    return std::span(replica_.flat.summed).first(layout_.descent_of.count);
  }
  std::string count_name(size_t parameter) const { return replica_.model.parameters()[parameter].name + ".step"; }
  StateTransfer transfer() const {
    return {.world = context_.world,
            .communicator = *context_.device.communicator,
            .queue = context_.queue,
            .exchange = exchange_};
  }
  Program build_step(int64_t global_samples, const PassSize& size, const GradientFault* fault) {
    return context_.step.build({.global_samples = global_samples,
                                .size = size,
                                .sizes = steps_.at(global_samples).sizes,
                                .repeated = context_.step.sizes().captures_passes() ? &repeated_passes_ : nullptr,
                                .fault = fault},
                               context_.world, *context_.device.communicator, spent_.on_ranks);
  }

  void prepare(int64_t global_samples) {
    PreparedStep& step = steps_[global_samples];
    step.parts = training_parts(replica_.workload, shard_of(global_samples, replica_.sharding()).count, global_samples);
    step.sizes.resize(step.parts.size());
    for (const PassSize& size : context_.step.sizes().variants(global_samples)) {
      step.variants[size].program = build_step(global_samples, size, nullptr);
    }
  }

  void fill(std::byte* input, const Batch& batch, const StepRequest& request) {
    const InputLayout& layout = context_.feeder.layout();
    for (size_t group = 0; group < layout.group_rows.size(); ++group) {
      numbering_->write_ids(group, 0, reinterpret_cast<int32_t*>(input + layout.read_ids(group)));
      numbering_->write_ids(group, -1, reinterpret_cast<int32_t*>(input + layout.written_ids(group)));
    }

    std::fill_n(input, layout_.fresh_bytes(), std::byte{0});
    layout_.control.in(input).front() = {.learning_rate = request.learning_rate,
                                         .max_loss = request.limits.max_loss,
                                         .max_grad_norm = request.limits.max_grad_norm,
                                         .skip_nonfinite = request.limits.skip_nonfinite ? 1.0 : 0.0,
                                         .clip_grad_norm = request.limits.clip_grad_norm,
                                         .ordinary_targets = request.limits.ordinary_targets,
                                         .cut_short = 0};
    layout_.notes.in(input)[replica_.topology.rank] = note_for(batch.step, request);
    write_descents(input, batch.step);
    exchange_.write_records(input);
    const Shard slots = exchange_.loss_slots(replica_.topology.rank, batch.global_samples);
    layout_.loss_sums.in(input)[slots.count > 0 ? slots.first * layout_.losses : 0].loss =
        request.added_loss * static_cast<double>(batch.global_samples);
  }

  void write_descents(std::byte* input, int64_t step) const {
    std::ranges::transform(replica_.descents.all(), layout_.descent_controls.in(input).begin(), [&](Descent descent) {
      return ops::DescentControl{.loss = static_cast<double>(descent.loss),
                                 .is_due = step % descent.every == 0 ? 1.0 : 0.0};
    });
    std::ranges::transform(descending_parameters(), layout_.descent_of.in(input).begin(),
                           [&](size_t parameter) { return static_cast<double>(replica_.descents.of(parameter)); });
  }

  RankNote note_for(int64_t step, const StepRequest& request) {
    const Clock::time_point previous = std::exchange(last_submit_, Clock::now());
    const TimeSpent spent = std::exchange(spent_, {});
    return {.step = static_cast<double>(step),
            .stop = request.stop ? 1.0 : 0.0,
            .save = request.save ? 1.0 : 0.0,
            .busy_ms = milliseconds(last_submit_ - previous - spent.on_ranks - spent.on_device),
            .data_ms = request.data_ms,
            .compute_ms = milliseconds(spent.submitting - spent.on_ranks + spent.on_device),
            .wait_ms = milliseconds(spent.on_ranks)};
  }

  // NCCL needs all ranks to launch graphs from the same capture, so only what all ranks know may decide here.
  void queue(Variant& step, const Batch& batch) {
    const auto queue_program = [&] { step.program.queue(stream(), context_.world); };
    if (!context_.step.sizes().is_captured(batch.global_samples)) return queue_program();
    step.whole.queue(stream(), context_.world, queue_program);
  }

  void queue_drill(const Batch& batch, const PassSize& size, const StepRequest& request) {
    const int rank = replica_.topology.rank;
    const GradientFault fault(context_, {.nan = request.nan_gradient_on_rank == rank,
                                         .negated = std::ranges::count(request.negated_gradient_on_ranks, rank) > 0});
    build_step(batch.global_samples, size, &fault).queue(stream(), context_.world);
    context_.queue.finish();
  }

  // NCCL promises nothing of a collective that meets an error, not even that it hangs. Such a step must not be saved.
  void require_every_note(const Flight& flight) const {
    const auto is_current = [&](const RankNote& note) { return note.step == static_cast<double>(flight.step); };
    if (std::ranges::all_of(layout_.notes.in(flight.records->data()), is_current)) return;
    context_.world.abort({ExitCode::rank_lost, fmt::format("step {}: the all-reduce ended without some rank's values.\n"
                                                           "  Check the devices, and the network between the hosts.",
                                                           flight.step)});
  }

  const Flight& land() {
    expect(in_flight() > 0, "a step is in flight");
    const Flight& flight = flights_[landed_++ % report_lag];
    const Clock::time_point start = Clock::now();
    context_.device.communicator->wait(*flight.done);
    spent_.on_device += Clock::now() - start;
    return flight;
  }

  StepContext context_;
  const Replica& replica_;
  Exchange& exchange_;
  const RecordLayout& layout_;
  std::optional<IdNumbering> numbering_;
  std::optional<Profiler> profiler_;
  RepeatedPasses repeated_passes_;
  std::map<int64_t, PreparedStep> steps_;  ///< By the size of the global batch.
  std::array<Flight, report_lag> flights_;
  int64_t submitted_ = 0;
  int64_t landed_ = 0;
  Clock::time_point last_submit_ = Clock::now();
  Clock::time_point last_finish_;
  TimeSpent spent_;
  StepReport report_;
};

Executor::Executor(Runtime& runtime) : pipeline_(std::make_unique<Pipeline>(runtime.step_context())) {}
Executor::~Executor() = default;

void Executor::record_into(Profile& profile) { pipeline_->record_into(profile); }
void Executor::submit(const Batch& batch, const StepRequest& request) { pipeline_->submit(batch, request); }
int64_t Executor::in_flight() const { return pipeline_->in_flight(); }
const StepReport& Executor::next_report() { return pipeline_->next_report(); }
Clock::time_point Executor::last_finish() const { return pipeline_->last_finish(); }
void Executor::abandon() { pipeline_->abandon(); }
std::vector<HostTensor> Executor::optimizer_state() const { return pipeline_->optimizer_state(); }
bool Executor::has_average() const { return pipeline_->has_average(); }

void Executor::set_optimizer_state(std::span<const HostTensor> tensors, bool has_average) {
  pipeline_->set_optimizer_state(tensors, has_average);
}

}  // namespace lockstep
