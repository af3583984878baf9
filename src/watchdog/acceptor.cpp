// An address reads "GREETING PASSWORD PORT IP...", and ends after the password if the acceptor serves one host.

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <sstream>

#include "lockstep/core/text.hpp"
#include "lockstep/system/clock.hpp"
#include "lockstep/watchdog/channel.hpp"

namespace lockstep {
namespace {

constexpr size_t most_strangers = 512;

std::string random_word() {
  std::array<uint64_t, 2> bits{};
  checked(::getrandom(bits.data(), sizeof bits, 0), "draw a random token");
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

// The IPv4 addresses of `interface`, or without one those by which other hosts might reach this one.
std::vector<std::string> own_addresses(const std::string& interface) {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::vector<std::string> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET || !(entry->ifa_flags & IFF_UP)) continue;
    if (interface.empty() ? (entry->ifa_flags & IFF_LOOPBACK) != 0 : interface != entry->ifa_name) continue;
    std::array<char, INET_ADDRSTRLEN> text{};
    ::inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr, text.data(), text.size());
    addresses.emplace_back(text.data());
  }
  return addresses;
}

// An abstract name, which leaves no file behind. Anyone on the host can list it, so it shows only part of the token.
sockaddr_un local_endpoint(const std::string& greeting) {
  sockaddr_un endpoint{.sun_family = AF_UNIX};
  ("lockstep-" + greeting.substr(0, 16)).copy(endpoint.sun_path + 1, sizeof endpoint.sun_path - 1);
  return endpoint;
}

sockaddr_in tcp_endpoint(const std::string& ip, uint16_t port) {
  sockaddr_in endpoint{.sin_family = AF_INET, .sin_port = htons(port)};
  if (::inet_pton(AF_INET, ip.c_str(), &endpoint.sin_addr) != 1) refuse("{} is no IPv4 address", quote(ip));
  return endpoint;
}

Descriptor open_socket(int family) {
  Descriptor socket(checked(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket"));
  const int on = 1;
  if (family == AF_INET) {
    checked(::setsockopt(socket.number(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "set up a socket");
  }
  return socket;
}

template <typename Endpoint>
Descriptor listen_on(const Endpoint& endpoint) {
  const auto* address = reinterpret_cast<const sockaddr*>(&endpoint);
  Descriptor socket = open_socket(address->sa_family);
  checked(::bind(socket.number(), address, sizeof endpoint), "listen for heartbeats");
  checked(::listen(socket.number(), SOMAXCONN), "listen for heartbeats");
  return socket;
}

uint16_t port_of(const Descriptor& socket) {
  sockaddr_in endpoint{};
  socklen_t size = sizeof endpoint;
  checked(::getsockname(socket.number(), reinterpret_cast<sockaddr*>(&endpoint), &size), "listen for heartbeats");
  return ntohs(endpoint.sin_port);
}

// An open channel, if the acceptor is there and greets in time.
template <typename Endpoint>
std::optional<Channel> call(const Endpoint& endpoint, const std::string& greeting, double patience_s) {
  const auto* address = reinterpret_cast<const sockaddr*>(&endpoint);
  Channel channel(open_socket(address->sa_family));
  if (::connect(channel.descriptor(), address, sizeof endpoint) != 0 && errno != EINPROGRESS) return std::nullopt;
  for (const Stopwatch waited; channel.is_open() && waited.seconds() < patience_s;) {
    wait_for_input(std::array{channel.descriptor()}, patience_s - waited.seconds());
    if (const auto message = channel.receive()) {
      return *message == greeting ? std::optional(std::move(channel)) : std::nullopt;
    }
  }
  return std::nullopt;
}

}  // namespace

Acceptor::Acceptor(bool several_hosts, const std::string& interface)
    : greeting_(random_word()), password_(random_word()), address_(greeting_ + " " + password_) {
  sockets_.push_back(listen_on(local_endpoint(greeting_)));
  if (!several_hosts) return;
  const std::vector<std::string> ips = own_addresses(interface);
  if (ips.empty()) {
    refuse("this host has no IPv4 address{}, so other hosts cannot reach it\n  `ip address` lists its interfaces.",
           interface.empty() ? "" : " on the interface " + quote(interface));
  }
  sockets_.push_back(listen_on(tcp_endpoint(interface.empty() ? "0.0.0.0" : ips.front(), 0)));
  address_ += fmt::format(" {}", port_of(sockets_.back()));
  for (const std::string& ip : ips) address_ += " " + ip;
}

std::vector<Channel> Acceptor::admit() {
  for (const Descriptor& socket : sockets_) {
    for (int caller = 0; (caller = ::accept4(socket.number(), nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      if (strangers_.size() == most_strangers) strangers_.erase(strangers_.begin());
      strangers_.emplace_back(Descriptor(caller)).send(greeting_);
    }
  }
  std::vector<Channel> admitted;
  for (Channel& stranger : strangers_) {
    const std::optional<std::string> message = stranger.receive();
    if (!message) continue;
    Channel caller = std::exchange(stranger, Channel(Descriptor()));
    if (*message == password_) admitted.push_back(std::move(caller));
  }
  std::erase_if(strangers_, [](const Channel& stranger) { return !stranger.is_open(); });
  return admitted;
}

std::vector<int> Acceptor::descriptors() const {
  std::vector<int> descriptors;
  std::ranges::transform(sockets_, std::back_inserter(descriptors), &Descriptor::number);
  std::ranges::transform(strangers_, std::back_inserter(descriptors), &Channel::descriptor);
  return descriptors;
}

Channel connect_to(const std::string& address, double timeout_s) {
  std::istringstream words(address);
  std::string greeting;
  std::string password;
  uint16_t port = 0;
  words >> greeting >> password >> port;
  const std::vector<std::string> ips(std::istream_iterator<std::string>(words), {});

  std::optional<Channel> channel = call(local_endpoint(greeting), greeting, timeout_s);
  if (!channel && ips.empty()) refuse("the process that watches over this job is gone, or does not answer");
  // Some of the addresses may lead nowhere from here, so try each briefly before any at length.
  const double limit_s = std::min(timeout_s / 2, 30.0);
  const Stopwatch waited;
  for (double patience_s = 0.5; !channel && waited.seconds() < limit_s; patience_s *= 2) {
    for (size_t i = 0; i < ips.size() && !channel; ++i) {
      channel = call(tcp_endpoint(ips[i], port), greeting, std::min(patience_s, limit_s - waited.seconds()));
    }
    if (!channel) sleep_seconds(0.2);
  }
  if (!channel) {
    refuse(
        "cannot send heartbeats to TCP port {} of {}\n  Let the job's hosts reach each other on any TCP port, or "
        "choose their network with lockstep-run's --interface.",
        port, join_words(ips, "or"));
  }
  channel->send(password);
  return std::move(*channel);
}

}  // namespace lockstep
