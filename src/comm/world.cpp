#include "lockstep/comm/world.hpp"

#include <algorithm>
#include <cstring>
#include <new>

namespace lockstep {
namespace {

// Empty if `work` succeeds. Otherwise one byte of exit code, and then the message.
std::string outcome_of(const std::function<void()>& work) {
  const auto failure = [](ExitCode code, const std::string& message) { return static_cast<char>(code) + message; };
  try {
    work();
    return {};
  } catch (const Error& error) {
    return failure(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return failure(ExitCode::bad_input, "out of memory\n  Use a smaller train.micro_batch, or fewer ranks on a host.");
  } catch (const std::exception& error) {
    return failure(ExitCode::bug, fmt::format("a bug in lockstep: {}. Please report it.", error.what()));
  }
}

}  // namespace

int World::host_rank() const {
  const auto before_me = std::span(members()).first(rank());
  return static_cast<int>(std::ranges::count(before_me, members()[rank()].host_index, &Member::host_index));
}

int World::host_count() const { return std::ranges::max_element(members(), {}, &Member::host_index)->host_index + 1; }

int World::host_size() const {
  return static_cast<int>(std::ranges::count(members(), members()[rank()].host_index, &Member::host_index));
}

std::string World::broadcast_text(std::string_view text, std::string_view purpose) {
  return std::move(all_gather(is_leader() ? text : std::string_view(), purpose).front());
}

void World::sum(std::span<double> values, std::string_view purpose) {
  const auto parts = all_gather({reinterpret_cast<const char*>(values.data()), values.size_bytes()}, purpose);
  std::ranges::fill(values, 0.0);
  for (const std::string& part : parts) {
    expect(part.size() == values.size_bytes(), "all ranks sum equally many values");
    for (size_t i = 0; i < values.size(); ++i) {
      double term = 0;
      std::memcpy(&term, part.data() + i * sizeof term, sizeof term);
      values[i] += term;
    }
  }
}

void World::together(std::string_view purpose, const std::function<void()>& work) {
  advance(purpose);
  set_busy(true);
  const std::string mine = outcome_of(work);
  set_busy(false);

  const std::vector<std::string> outcomes = all_gather(mine, purpose);
  const auto failed = std::ranges::find_if_not(outcomes, &std::string::empty);
  if (failed == outcomes.end()) return;
  const auto culprit = failed - outcomes.begin();
  const std::string who = culprit == 0 ? "" : fmt::format("rank {} ({}): ", culprit, members()[culprit].host);
  throw SharedError(static_cast<ExitCode>(failed->front()), who + failed->substr(1));
}

}  // namespace lockstep
