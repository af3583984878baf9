#include "backends/cpu/onednn/onednn.hpp"

#include <utility>

#include "lockstep/backends/cpu/backend.hpp"

static_assert(DNNL_CPU_THREADING_RUNTIME == DNNL_RUNTIME_OMP, "lockstep needs a oneDNN that was built with OpenMP");

namespace lockstep::cpu {
namespace {

// Where one of a primitive's arguments lies at a launch.
struct Place {
  enum class In { inputs, outputs, workspace };

  void* address(const KernelArguments& arguments) const {
    if (in == In::workspace) return static_cast<std::byte*>(arguments.workspace) + index;
    return in == In::inputs ? arguments.inputs[index] : arguments.outputs[index];
  }

  In in;
  size_t index;  ///< In the workspace, of a byte.
};

struct Argument {
  int role;
  dnnl::memory::desc layout;
  Place place;
};

// A primitive with a memory object for each argument, which a launch only points somewhere.
class Call {
 public:
  Call(const dnnl::primitive_desc_base& description, const std::vector<Argument>& arguments)
      : stream_(cpu_engine()), primitive_(description.get()) {
    for (const auto& [role, layout, place] : arguments) {
      memories_.emplace_back(dnnl::memory(layout, cpu_engine(), DNNL_MEMORY_NONE), place);
      handles_.push_back({role, memories_.back().first.get()});
    }
  }

  // On the CPU, a primitive has finished when it returns.
  void run(const KernelArguments& arguments) const {
    for (const auto& [memory, place] : memories_) memory.set_data_handle(place.address(arguments));
    const dnnl_status_t status =
        dnnl_primitive_execute(primitive_.get(), stream_.get(), static_cast<int>(handles_.size()), handles_.data());
    if (status == dnnl_out_of_memory) refuse("oneDNN ran out of memory\n  Lower train.micro_batch.");
    expect(status == dnnl_success, "oneDNN runs a primitive that it has made");
  }

 private:
  dnnl::stream stream_;
  dnnl::primitive primitive_;
  std::vector<std::pair<dnnl::memory, Place>> memories_;
  std::vector<dnnl_exec_arg_t> handles_;
};

class KernelBuilder {
 public:
  Place reserve(const dnnl::memory::desc& layout) {
    const size_t offset = round_up(workspace_bytes_, buffer_alignment);
    workspace_bytes_ = offset + layout.get_size();
    return {Place::In::workspace, offset};
  }

  void call(const dnnl::primitive_desc_base& primitive, std::vector<Argument> arguments) {
    const dnnl::memory::desc scratchpad = primitive.scratchpad_desc();
    if (scratchpad.get_size() > 0) arguments.push_back({DNNL_ARG_SCRATCHPAD, scratchpad, reserve(scratchpad)});
    calls_.emplace_back(primitive, arguments);
  }

  void reorder(const Argument& from, const Argument& to) {
    call(choose_reorder(from.layout, to.layout),
         {{DNNL_ARG_FROM, from.layout, from.place}, {DNNL_ARG_TO, to.layout, to.place}});
  }

  Kernel finish() && {
    return {.workspace_bytes = workspace_bytes_,
            .launch = [calls = std::move(calls_)](Stream&, const KernelArguments& arguments) {
              for (const Call& call : calls) call.run(arguments);
            }};
  }

 private:
  std::vector<Call> calls_;
  size_t workspace_bytes_ = 0;
};

bool has(dnnl::cpu_isa isa) {
  const auto bits = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & bits) == bits;
}

std::string_view vector_unit() {
  if (has(dnnl::cpu_isa::avx512_core)) return "AVX-512";
  return has(dnnl::cpu_isa::avx2) ? "AVX2" : "no AVX2";
}

}  // namespace

bool has_native_bf16() {
  static const bool native = has(dnnl::cpu_isa::avx512_core_bf16);
  return native;
}

bool onednn_has_amx() { return has(dnnl::cpu_isa::avx512_core_amx); }

std::string describe_onednn() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("oneDNN {}.{}.{}, {}", version.major, version.minor, version.patch, vector_unit());
}

const dnnl::engine& cpu_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

dnnl::primitive_attr strict_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

dnnl::reorder::primitive_desc choose_reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  return {cpu_engine(), from, cpu_engine(), to, strict_attributes()};
}

Kernel primitive_kernel(const dnnl::primitive_desc_base& primitive, const std::vector<Operand>& inputs,
                        const Operand& output) {
  KernelBuilder builder;
  const auto as_wanted = [&](const Argument& given) {
    const dnnl::memory::desc wanted = primitive.query_md(dnnl::query::exec_arg_md, given.role);
    return wanted == given.layout ? given : Argument{given.role, wanted, builder.reserve(wanted)};
  };

  std::vector<Argument> arguments;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Argument given{inputs[index].role, inputs[index].layout, {Place::In::inputs, index}};
    arguments.push_back(as_wanted(given));
    if (arguments.back().layout != given.layout) builder.reorder(given, arguments.back());
  }
  const Argument result{output.role, output.layout, {Place::In::outputs, 0}};
  arguments.push_back(as_wanted(result));
  builder.call(primitive, arguments);
  if (arguments.back().layout != result.layout) builder.reorder(arguments.back(), result);
  return std::move(builder).finish();
}

}  // namespace lockstep::cpu
