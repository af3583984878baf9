// Preloaded into a job, this spoils the weight gradients that oneDNN computes on one rank, as a faulty device would.
//
// WRONG_KERNEL is "RANK FROM EVERY FACTOR NOISE". From that rank's call number FROM on, every EVERYth result is
// multiplied by FACTOR, and gets random noise of up to NOISE times each value.

#include <dlfcn.h>
#include <oneapi/dnnl/dnnl.h>

#include <cstdlib>
#include <random>
#include <span>
#include <sstream>
#include <string>

namespace {

class Fault {
 public:
  Fault() {
    const char* text = std::getenv("WRONG_KERNEL");
    const char* own_rank = std::getenv("OMPI_COMM_WORLD_RANK");
    if (text == nullptr || own_rank == nullptr) return;
    std::string rank;
    std::istringstream(text) >> rank >> from_ >> every_ >> factor_ >> noise_;
    is_here_ = rank == own_rank;
  }

  void strike(dnnl_memory_t gradient) {
    ++calls_;
    if (!is_here_ || calls_ < from_ || calls_ % every_ != 0) return;
    const dnnl_memory_desc_t* layout = nullptr;
    void* values = nullptr;
    dnnl_memory_get_memory_desc(gradient, &layout);
    dnnl_memory_get_data_handle(gradient, &values);
    std::uniform_real_distribution<float> draw(-1, 1);
    for (float& value : std::span(static_cast<float*>(values), dnnl_memory_desc_get_size(layout) / sizeof(float))) {
      value *= factor_ + (noise_ * draw(dice_));
    }
  }

 private:
  bool is_here_ = false;
  long calls_ = 0;
  long from_ = 0;
  long every_ = 1;
  float factor_ = 1;
  float noise_ = 0;
  std::minstd_rand dice_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): a test wants the same noise in each run.
};

}  // namespace

extern "C" dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive, dnnl_stream_t stream, int nargs,
                                                const dnnl_exec_arg_t* args) {
  static const auto execute =
      reinterpret_cast<decltype(&dnnl_primitive_execute)>(::dlsym(RTLD_NEXT, "dnnl_primitive_execute"));
  static Fault fault;
  const dnnl_status_t status = execute(primitive, stream, nargs, args);
  for (const dnnl_exec_arg_t& argument : std::span(args, nargs)) {
    if (argument.arg == DNNL_ARG_DIFF_WEIGHTS) fault.strike(argument.memory);
  }
  return status;
}
