#include "lockstep/comm/link.hpp"

#include <algorithm>
#include <array>

#include "lockstep/system/clock.hpp"

namespace lockstep {
namespace {

constexpr std::string_view purpose = "the timed all-reduce";

// Whole numbers, so that their sum is exact in any order; with a prime period, so that a misplaced slice shows.
float term_of(int rank, size_t index) { return static_cast<float>((index + (7 * static_cast<size_t>(rank))) % 251); }

class Trial {
 public:
  Trial(World& world, Device& device, size_t most_bytes)
      : world_(world),
        communicator_(*device.communicator),
        stream_(device.backend->make_stream()),
        done_(device.backend->make_event()),
        values_(communicator_.allocate(most_bytes)),
        staging_(device.backend->allocate_staging(most_bytes)) {}

  AllReduceTiming run(size_t bytes) {
    const Collective reduction{.data = values_->data(), .count = bytes / sizeof(float), .name = std::string(purpose)};
    std::array<double, 1> wrong{sums_are_right(reduction) ? 0.0 : 1.0};
    world_.sum(wrong, purpose);

    // The count is fixed by the size, since all ranks must agree on it.
    std::vector<double> seconds(bytes <= (1 << 20) ? 21 : 5);
    for (double& elapsed : seconds) {
      const Stopwatch watch;
      all_reduce(reduction);
      finish();
      elapsed = watch.seconds();
    }
    std::ranges::sort(seconds);
    std::array median{seconds[seconds.size() / 2] / world_.size()};
    world_.sum(median, purpose);
    return {.bytes = bytes, .seconds = median[0], .is_correct = wrong[0] == 0};
  }

 private:
  bool sums_are_right(const Collective& reduction) {
    const std::span on_host(reinterpret_cast<float*>(staging_->data()), reduction.count);
    for (size_t i = 0; i < on_host.size(); ++i) on_host[i] = term_of(world_.rank(), i);
    stream_->copy(reduction.data, on_host.data(), on_host.size_bytes());
    all_reduce(reduction);
    stream_->copy(on_host.data(), reduction.data, on_host.size_bytes());
    // The timed sums are of zeros, which cannot overflow.
    stream_->zero(reduction.data, on_host.size_bytes());
    finish();
    for (size_t i = 0; i < on_host.size(); ++i) {
      for (int rank = 0; rank < world_.size(); ++rank) on_host[i] -= term_of(rank, i);
    }
    return std::ranges::all_of(on_host, [](float rest) { return rest == 0; });
  }

  void all_reduce(const Collective& reduction) {
    world_.advance(purpose);
    communicator_.start_all_reduce(*stream_, reduction);
    communicator_.join(*stream_);
  }

  void finish() {
    stream_->record(*done_);
    communicator_.wait(*done_);
  }

  World& world_;
  Communicator& communicator_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> done_;
  std::unique_ptr<Buffer> values_;
  std::unique_ptr<Buffer> staging_;
};

}  // namespace

std::vector<AllReduceTiming> time_all_reduces(World& world, Device& device, std::span<const size_t> sizes) {
  Trial trial(world, device, std::ranges::max(sizes));
  std::vector<AllReduceTiming> timings;
  for (const size_t bytes : sizes) timings.push_back(trial.run(bytes));
  return timings;
}

Link fit_link(std::span<const AllReduceTiming> timings, int members) {
  // Least squares for a·u + b·v = 1, which is seconds = a + b·bytes divided by the measured seconds.
  double uu = 0;
  double uv = 0;
  double vv = 0;
  double u_sum = 0;
  double v_sum = 0;
  for (const AllReduceTiming& timing : timings) {
    const double u = 1 / timing.seconds;
    const double v = static_cast<double>(timing.bytes) / timing.seconds;
    uu += u * u;
    uv += u * v;
    vv += v * v;
    u_sum += u;
    v_sum += v;
  }
  double fixed_s = ((u_sum * vv) - (v_sum * uv)) / ((uu * vv) - (uv * uv));
  double s_per_byte = (v_sum - (fixed_s * uv)) / vv;
  // Noise can push either below 0. All the time then goes to the bytes.
  if (fixed_s < 0 || s_per_byte <= 0) {
    fixed_s = 0;
    s_per_byte = v_sum / vv;
  }
  const double messages = 2.0 * (members - 1);
  return {.latency_s = fixed_s / messages, .bytes_per_s = messages / members / s_per_byte};
}

}  // namespace lockstep
