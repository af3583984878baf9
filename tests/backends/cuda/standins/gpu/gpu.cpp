#include "gpu/gpu.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <thread>

namespace lockstep::standin {
namespace {

struct Process {
  Process();

  Gpu gpu;
  std::mutex mutex;
  struct sigaction earlier_crash_handler{};
};

Process& process() {
  static Process instance;
  return instance;
}

void explain_crash(int signal, siginfo_t* info, void* /*context*/) {
  const Gpu& gpu = process().gpu;
  const std::string reason = gpu.memory.explain_crash(info->si_addr);
  if (!reason.empty()) fault(gpu.scheduler.culprit() + " " + reason);
  // Not ours: the instruction runs again, and crashes into whoever was here first.
  sigaction(signal, &process().earlier_crash_handler, nullptr);
}

Process::Process() {
  struct sigaction action{};
  action.sa_sigaction = explain_crash;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &action, &earlier_crash_handler);
}

}  // namespace

Gpu::~Gpu() {
  if (!settings.report_folder.empty()) {
    std::ofstream file(fmt::format("{}/{}.txt", settings.report_folder, getpid()));
    for (const auto& [name, count] : report) file << name << ' ' << count << '\n';
  }
  std::vector<std::string> leaks = handles.live_kinds();
  const size_t bytes = memory.bytes_in(Space::device) + memory.bytes_in(Space::pinned);
  if (bytes != 0) leaks.push_back(fmt::format("{} bytes", bytes));
  if (!leaks.empty()) fault(fmt::format("leaked: {}", fmt::join(leaks, ", ")));
}

cudaError_t Gpu::fail(cudaError_t error, std::string_view reason) { return last_error = refuse(error, reason); }

cudaError_t Gpu::spoil_capture(cudaError_t error, std::string_view reason) {
  if (capture) capture->invalidated = true;
  return fail(error, reason);
}

cudaError_t Gpu::forbid_in_capture(std::string_view call) {
  if (!capture) return cudaSuccess;
  return spoil_capture(cudaErrorStreamCaptureUnsupported, fmt::format("{} is not allowed during a capture", call));
}

void Gpu::use_current_device() {
  const int device = current_device();
  if (settings.gpus.empty()) fault("a GPU is used, though there is none");
  if (device_in_use.value_or(device) != device) {
    fault(fmt::format("a process that uses GPU {} takes memory on GPU {} too", *device_in_use, device));
  }
  device_in_use = device;
  report["gpu"] = settings.gpus[device];
}

Stream& Gpu::stream(cudaStream_t handle) const {
  if (handle == nullptr) fault("the default stream is used, which no other stream waits for and no graph captures");
  return *handles.find<Stream>(handle);
}

cudaError_t Gpu::submit(cudaStream_t handle, Work work) {
  use_current_device();
  Point& end = stream(handle).end;
  if (!end.in_capture()) {
    end.tasks = {scheduler.add(std::move(work), end.tasks)};
    return cudaSuccess;
  }
  if (capture->invalidated) return fail(cudaErrorStreamCaptureInvalidated, "an earlier error spoilt the capture");
  capture->graph.nodes.push_back({.work = std::move(work), .after = end.nodes});
  end.nodes = {capture->graph.nodes.size() - 1};
  return cudaSuccess;
}

LockedGpu::LockedGpu() : gpu_(&process().gpu), lock_(process().mutex) {}

void LockedGpu::wait_for(const Tasks& goals) {
  ++gpu_->report["blocking_waits"];
  gpu_->scheduler.run_towards(goals);
  while (!all_done(goals)) {
    rest();
    gpu_->scheduler.run_towards(goals);
  }
}

void LockedGpu::rest() {
  lock_.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(100));
  lock_.lock();
}

int& current_device() {
  thread_local int device = 0;
  return device;
}

}  // namespace lockstep::standin
