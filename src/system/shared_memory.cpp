#include "lockstep/system/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "lockstep/core/text.hpp"

namespace lockstep {
namespace {

uint64_t inode_of(const Descriptor& file) {
  struct stat status{};
  checked(::fstat(file.number(), &status), "inspect shared memory");
  return status.st_ino;
}

void grow(const Descriptor& file, size_t bytes, std::string_view where) {
  const std::string do_what = fmt::format("reserve {} {}", format_bytes(bytes), where);
  // The kernel counts this memory as a file, and answers one that is too large with a fatal signal.
  rlimit limit{};
  checked(::getrlimit(RLIMIT_FSIZE, &limit), do_what);
  if (bytes > limit.rlim_cur) refuse("cannot {}: the limit on a file's size (ulimit -f) is lower", do_what);
  while (::fallocate(file.number(), 0, 0, static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) checked(-1, do_what);
  }
}

}  // namespace

SharedMemory SharedMemory::reserve(size_t bytes) {
  Descriptor file(checked(::open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), "use /dev/shm"));
  grow(file, bytes, "in /dev/shm");
  return {std::move(file), bytes};
}

SharedMemory SharedMemory::small(size_t bytes) {
  Descriptor file(checked(::memfd_create("lockstep", MFD_CLOEXEC), "make shared memory"));
  grow(file, bytes, "of shared memory");
  return {std::move(file), bytes};
}

SharedMemory SharedMemory::attach(const Handle& handle) {
  const std::string path = fmt::format("/proc/{}/fd/{}", handle.pid, handle.descriptor);
  const std::string do_what = fmt::format("share memory with pid {}", handle.pid);
  // In another container the same pid is another process, so look before opening.
  struct stat status{};
  checked(::stat(path.c_str(), &status), do_what);
  if (status.st_ino != handle.inode || static_cast<uint64_t>(status.st_size) != handle.bytes) {
    refuse("cannot {}: it is in another container", do_what);
  }
  return {Descriptor(checked(::open(path.c_str(), O_RDWR | O_CLOEXEC), do_what)), handle.bytes};
}

SharedMemory::SharedMemory(Descriptor file, size_t bytes) : file_(std::move(file)), bytes_(bytes) {
  void* address = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.number(), 0);
  if (address == MAP_FAILED) checked(-1, fmt::format("map {} of shared memory", format_bytes(bytes)));
  data_ = static_cast<std::byte*>(address);
}

SharedMemory::SharedMemory(SharedMemory&& other) noexcept
    : file_(std::move(other.file_)), bytes_(other.bytes_), data_(std::exchange(other.data_, nullptr)) {}

SharedMemory::~SharedMemory() {
  if (data_ != nullptr) ::munmap(data_, bytes_);
}

SharedMemory::Handle SharedMemory::handle() const {
  return {.pid = ::getpid(), .descriptor = file_.number(), .inode = inode_of(file_), .bytes = bytes_};
}

}  // namespace lockstep
