#include "lockstep/watchdog/channel.hpp"

#include <future>

#include "support/catch.hpp"
#include "support/helpers.hpp"

namespace lockstep {
namespace {

struct Call {
  Channel caller;
  std::vector<Channel> admitted;
};

Call call(Acceptor& acceptor, const std::string& address) {
  auto caller = std::async(std::launch::async, connect_to, address, 60);
  std::vector<Channel> admitted;
  for (bool done = false; !done;) {
    done = caller.wait_for(std::chrono::milliseconds(1)) == std::future_status::ready;
    for (Channel& channel : acceptor.admit()) admitted.push_back(std::move(channel));
  }
  return {.caller = caller.get(), .admitted = std::move(admitted)};
}

TEST_CASE("messages arrive whole and in order, even after their sender has gone") {
  Acceptor acceptor(false, "");
  auto [caller, admitted] = call(acceptor, acceptor.address());
  REQUIRE(admitted.size() == 1);
  const std::vector<std::string> messages{"first", "", std::string(20'000, 'x')};
  for (const std::string& message : messages) caller.send(message);
  caller.close();
  for (const std::string& message : messages) CHECK((admitted[0].receive() == message));
  CHECK_FALSE(admitted[0].receive());
  CHECK_FALSE(admitted[0].is_open());
}

TEST_CASE("a caller with a wrong token is turned away") {
  Acceptor acceptor(false, "");
  auto [caller, admitted] = call(acceptor, acceptor.address() + "0");
  CHECK(admitted.empty());
  CHECK_FALSE(caller.receive());
  CHECK_FALSE(caller.is_open());
}

TEST_CASE("an acceptor that is gone is refused at once") {
  const std::string address = Acceptor(false, "").address();
  CHECK_THAT(test::error_of([&] { connect_to(address, 600); }), ContainsSubstring("is gone"));
}

}  // namespace
}  // namespace lockstep
