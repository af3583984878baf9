#include "lockstep/watchdog/channel.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>

#include "lockstep/watchdog/bytes.hpp"

namespace lockstep {
namespace {

constexpr size_t longest_message = 1 << 15;

bool may_succeed_later() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

void Channel::send(std::string_view message) {
  flush();
  if (!unsent_.empty()) return;
  message = message.substr(0, longest_message);
  unsent_ = encode(static_cast<uint32_t>(message.size()), message);
  flush();
}

void Channel::flush() {
  if (unsent_.empty() || !is_open()) return;
  // A failure does not close the channel: the other side's last words may still be unread, and `receive` will tell.
  const ssize_t count = ::send(descriptor(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count > 0) unsent_.erase(0, static_cast<size_t>(count));
}

std::optional<std::string> Channel::receive() {
  while (is_open()) {
    std::string_view rest = received_;
    const std::optional<uint32_t> size = decode<uint32_t>(rest);
    if (size > longest_message) break;
    if (size && rest.size() >= *size) {
      std::string message(rest.substr(0, *size));
      received_.erase(0, sizeof(uint32_t) + *size);
      return message;
    }
    std::array<char, 4096> chunk{};
    const ssize_t count = ::recv(descriptor(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (count < 0 && may_succeed_later()) return std::nullopt;
    if (count <= 0) break;
    received_.append(chunk.data(), static_cast<size_t>(count));
  }
  close();
  return std::nullopt;
}

Wakeup::Wakeup() : event_(checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an event descriptor")) {}

void Wakeup::ring() const { ::eventfd_write(descriptor(), 1); }

void Wakeup::clear() const {
  eventfd_t ignored = 0;
  ::eventfd_read(descriptor(), &ignored);
}

}  // namespace lockstep
