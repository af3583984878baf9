#include "lockstep/checkpoint/held_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <thread>
#include <utility>

#include "checkpoint/disk.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using std::chrono::milliseconds;

constexpr const char* lock_name = "lockstep.lock";
// A prompt restart can outrun the end of a killed job, whose ranks outlive their mpirun by a second.
constexpr milliseconds patience{2500};
constexpr milliseconds retry_interval{20};

/// Whether `name`, seen from the descriptor `folder`, leads to `file`.
bool leads_to(int folder, const char* name, const File& file) {
  struct stat named{};
  struct stat opened{};
  return ::fstatat(folder, name, &named, 0) == 0 && ::fstat(file.descriptor(), &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

std::string replace_all(std::string text, const std::string& old, const std::string& with) {
  for (size_t at = 0; (at = text.find(old, at)) != std::string::npos; at += with.size()) {
    text.replace(at, old.size(), with);
  }
  return text;
}

}  // namespace

bool HeldFolder::open_if_used() {
  if (!is_present(name_ / lock_name)) return false;
  folder_.emplace(name_, O_PATH | O_DIRECTORY, ExitCode::storage);
  return true;
}

void HeldFolder::lock(Listener& notices) {
  // Over NFS, only a file that is open for writing can be locked against other hosts.
  File file(path() / lock_name, O_RDWR | O_CREAT, ExitCode::storage);
  for (milliseconds waited{0}; ::flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0; waited += retry_interval) {
    if (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) {
      notices.publish(
          Notice{.text = fmt::format("the file system of {} has no locks. Run one job at a time.", path().string()),
                 .warning = true});
      break;
    }
    if (errno != EWOULDBLOCK && errno != EINTR) file.fail_to("lock");
    if (waited >= patience) refuse_as_locked();
    std::this_thread::sleep_for(retry_interval);
  }
  lock_.emplace(std::move(file));
}

void HeldFolder::lock_unused(Listener& notices) {
  // Even if that job has ended, what this one has read of the folder is out of date.
  if (open_if_used()) refuse_as_locked();
  folder_.emplace(name_, O_PATH | O_DIRECTORY, ExitCode::storage);
  lock(notices);
}

void HeldFolder::sign() const {
  std::array<char, 256> host{};
  const bool named = ::gethostname(host.data(), host.size() - 1) == 0;
  if (::ftruncate(lock_->descriptor(), 0) != 0) lock_->fail_to("write");
  lock_->write(fmt::format("pid {} on {}\n", ::getpid(), named ? host.data() : "an unknown host"));
  lock_->sync();  // A restart knows the folder by it, also after this host has died.
}

std::string HeldFolder::holder() const {
  std::array<char, 512> line{};
  std::ifstream(anchor() / lock_name).getline(line.data(), line.size());
  return line.data();
}

bool HeldFolder::has_moved() const {
  struct stat status{};
  const bool exists = folder_ && ::fstat(folder_->descriptor(), &status) == 0 && status.st_nlink > 0;
  return exists && !leads_to(AT_FDCWD, name_.c_str(), *folder_);
}

fs::path HeldFolder::path() const {
  std::error_code unknown;
  return has_moved() ? fs::read_symlink(anchor(), unknown) : name_;
}

void HeldFolder::check() const {
  if (leads_to(folder_->descriptor(), lock_name, *lock_)) return;
  fail(ExitCode::storage,
       "the run folder {}, or its {}, was deleted while this job ran.\n  Nothing more is written there, since "
       "another run may have taken its place.",
       path().string(), lock_name);
}

void HeldFolder::within(const std::function<void(const fs::path&)>& work) const {
  check();
  const auto explained = [&](ExitCode code, const char* message) {
    check();
    return Error(code, replace_all(message, anchor().string(), path().string()));
  };
  try {
    work(anchor());
  } catch (const Error& error) {
    throw explained(error.code(), error.what());
  } catch (const fs::filesystem_error& error) {
    throw explained(ExitCode::storage, error.what());
  }
}

fs::path HeldFolder::anchor() const { return fmt::format("/proc/self/fd/{}", folder_->descriptor()); }

void HeldFolder::refuse_as_locked() const {
  const std::string signature = holder();
  refuse("the run folder {} is locked by another job{}.\n  Wait for it to end, stop it, or choose another --run-dir.",
         path().string(), signature.empty() ? "" : " (" + signature + ")");
}

}  // namespace lockstep
