#pragma once

// The sockets that carry heartbeats: a Unix socket within a host, and TCP between hosts.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/system/descriptor.hpp"

namespace lockstep {

/// A connection that carries whole messages. No call blocks, and a failure only closes it.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  int descriptor() const { return socket_.number(); }
  bool is_open() const { return socket_.is_open(); }
  void close() { socket_ = Descriptor(); }

  /// Drops the message if the other side has stopped reading and an earlier one is still under way.
  void send(std::string_view message);
  /// The next message, if all of it has come.
  std::optional<std::string> receive();

 private:
  void flush();

  Descriptor socket_;
  std::string unsent_;
  std::string received_;
};

/// Lets in those who know its address. The address holds a random token in two halves: the acceptor proves itself
/// with the first, so that a caller gives the second to no stranger.
class Acceptor {
 public:
  /// Listens on TCP only for `several_hosts`: on `interface`, or without one on all.
  Acceptor(bool several_hosts, const std::string& interface);

  const std::string& address() const { return address_; }
  /// The callers that have shown the token since the last call.
  std::vector<Channel> admit();
  /// Those on which `admit` has news.
  std::vector<int> descriptors() const;

 private:
  std::string greeting_;
  std::string password_;
  std::string address_;
  std::vector<Descriptor> sockets_;
  std::vector<Channel> strangers_;
};

/// Connects to an `Acceptor`, or refuses within `timeout_s`.
Channel connect_to(const std::string& address, double timeout_s);

/// Ends another thread's `wait_for_input` early.
class Wakeup {
 public:
  Wakeup();
  int descriptor() const { return event_.number(); }
  void ring() const;
  void clear() const;

 private:
  Descriptor event_;
};

}  // namespace lockstep
