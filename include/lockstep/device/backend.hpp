#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lockstep/device/kernel.hpp"
#include "lockstep/device/stream.hpp"

namespace lockstep {

struct BackendOptions {
  int threads = 1;
  bool tf32 = false;
  /// Products take their factors in bf16, and sum in fp32.
  bool bf16 = false;
  /// Results must not depend on the count of threads or on what else shares the device.
  bool reproducible = false;
};

/// One rank's device. It outlives everything that it makes.
class Backend {
 public:
  virtual ~Backend() = default;

  /// "cuda", "cpu" or "reference".
  virtual std::string name() const = 0;
  /// For the start-up lines: "cpu (oneDNN 2.6.3, AVX-512, 4 threads)".
  virtual std::string description() const = 0;
  /// The kind of processor, as far as it decides the bits of a sum or a matrix product: "AVX2".
  virtual std::string arithmetic() const { return name(); }
  /// Its buffers are host memory, and its streams run work as it is queued, so input needs no staging.
  virtual bool is_host() const { return false; }
  /// Of the factors of its products.
  virtual Precision precision() const { return Precision::fp32; }
  /// How much more can be allocated, if the device has memory of its own.
  virtual std::optional<size_t> free_memory() const = 0;

  virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;
  /// Host memory that streams can copy to and from without the host's waiting.
  virtual std::unique_ptr<Buffer> allocate_staging(size_t bytes) = 0;
  virtual std::unique_ptr<Stream> make_stream() = 0;
  virtual std::unique_ptr<Event> make_event() = 0;

  /// If not, `compile` decomposes the op. The inputs' layouts and precisions are not known yet.
  virtual bool has_kernel(const KernelRequest& request) const = 0;
  /// Whether one kernel can run the op and its epilogue. `compile` asks again for each function that it would append.
  /// The inputs' layouts and precisions are not known yet.
  virtual bool takes_epilogue(const KernelRequest& /*request*/) const { return false; }
  /// Whether that kernel can also sum the rows of its result, for the gradient of a linear layer's bias.
  virtual bool sums_rows(const KernelRequest& /*request*/) const { return false; }
  /// Picks algorithms and layouts, never by timing. It may be slow.
  virtual Kernel prepare(const KernelRequest& request) = 0;
};

}  // namespace lockstep
