#include "checkpoint/lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>

#include "checkpoint/disk.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;

constexpr const char* lock_name = "lockstep.lock";
// A prompt restart can outrun the end of a killed job, whose ranks outlive their mpirun by a second.
constexpr milliseconds patience{2500};
constexpr milliseconds retry_interval{20};

[[noreturn]] void refuse_as_locked(const fs::path& run) {
  const std::string signature = read_file(run / lock_name, 1 << 16, ExitCode::storage);
  const std::string holder = signature.substr(0, signature.find('\n'));
  refuse("the run folder {} is locked by another job{}.\n  Wait for it to end, stop it, or choose another --run-dir.",
         run.string(), holder.empty() ? "" : " (" + holder + ")");
}

File lock(const fs::path& run, Listener& notices) {
  // Over NFS, only a file that is open for writing can be locked against other hosts.
  File file(run / lock_name, O_RDWR | O_CREAT, ExitCode::storage);
  for (milliseconds waited{0}; ::flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0; waited += retry_interval) {
    if (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) {
      const std::string text = fmt::format("the file system of {} has no locks. Run one job at a time.", run.string());
      notices.publish(Notice{.text = text, .warning = true});
      break;
    }
    if (errno != EWOULDBLOCK && errno != EINTR) file.fail_to("lock");
    if (waited >= patience) refuse_as_locked(run);
    std::this_thread::sleep_for(retry_interval);
  }
  return file;
}

}  // namespace

std::optional<File> lock_if_used(const fs::path& run, Listener& notices) {
  return is_present(run / lock_name) ? std::optional(lock(run, notices)) : std::nullopt;
}

File lock_unused(const fs::path& run, Listener& notices) {
  // Even if that job has ended, what this one has read of the folder is out of date.
  if (is_present(run / lock_name)) refuse_as_locked(run);
  return lock(run, notices);
}

void sign_lock(const File& lock) {
  std::array<char, 256> host{};
  const bool named = ::gethostname(host.data(), host.size() - 1) == 0;
  if (::ftruncate(lock.descriptor(), 0) != 0) lock.fail_to("write");
  lock.write(fmt::format("pid {} on {}\n", ::getpid(), named ? host.data() : "an unknown host"));
}

}  // namespace lockstep
