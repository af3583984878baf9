#include "launch/rank_output.hpp"

#include <fcntl.h>

#include <charconv>
#include <utility>

#include "lockstep/comm/mpi_version.hpp"
#include "lockstep/observe/figures.hpp"
#include "lockstep/system/say.hpp"

namespace lockstep {
namespace {

struct Tag {
  size_t start = 0;
  size_t end = 0;
  int rank = 0;
};

// Open MPI 4 writes "[1,3]<stdout>:", and 5 "[1,3]<stdout>: " or "[prterun-host-77@1,3]<stdout>: ".
std::optional<Tag> find_tag(std::string_view text) {
  for (size_t close = 0; (close = text.find("]<std", close)) != std::string_view::npos; ++close) {
    Tag tag{.start = text.rfind('[', close), .end = text.find(">:", close)};
    const size_t comma = text.rfind(',', close);
    if (tag.start == std::string_view::npos || tag.end == std::string_view::npos || comma == std::string_view::npos)
      continue;
    const auto [end, status] = std::from_chars(text.data() + comma + 1, text.data() + close, tag.rank);
    if (status != std::errc() || end != text.data() + close) continue;
    tag.end += open_mpi_major_version() >= 5 && text.substr(tag.end).starts_with(">: ") ? 3 : 2;
    return tag;
  }
  return std::nullopt;
}

}  // namespace

void TagSplitter::feed(std::string_view text) {
  pending_ += text;
  std::string_view rest = pending_;
  for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos; rest.remove_prefix(end + 1)) {
    split(rest.substr(0, end + 1));
    speaker_.reset();
  }
  pending_.erase(0, pending_.size() - rest.size());
}

void TagSplitter::flush() {
  split(pending_);
  pending_.clear();
}

void TagSplitter::split(std::string_view line) {
  while (const std::optional<Tag> tag = find_tag(line)) {
    if (tag->start > 0) receiver_(speaker_, line.substr(0, tag->start));
    speaker_ = tag->rank;
    line.remove_prefix(tag->end);
  }
  if (!line.empty()) receiver_(speaker_, line);
}

RankOutput::RankOutput(const LaunchOptions& options, int ranks) : tee_(options.tee) {
  if (options.log_dir.empty()) return;
  std::error_code failure;
  std::filesystem::create_directories(options.log_dir, failure);
  if (failure) refuse("--log-dir: cannot make {}: {}", options.log_dir.string(), failure.message());
  for (int rank = 0; rank < ranks; ++rank) {
    logs_.emplace_back(options.log_dir / fmt::format("rank-{}.log", rank), O_WRONLY | O_CREAT | O_APPEND,
                       ExitCode::bad_input);
  }
}

void RankOutput::write_output(int rank, std::string_view text) {
  if (rank != 0 || (message_.empty() && !text.starts_with(relay_mark))) return show_output(rank, text);
  message_ += text;
  if (!message_.ends_with('\n')) return;
  const std::string line = std::exchange(message_, {});
  const std::optional<RelayMessage> message = decode_line(line);
  if (!message) return show_output(rank, line);
  since_message_ = {};
  std::visit([this](const auto& content) { take(content); }, *message);
}

void RankOutput::take(const Progress& progress) {
  bar_ = progress;
  draw(progress);
}

void RankOutput::take(const RunFolderNote& note) {
  news_.holder = note.holder;
  run_.reset();
  if (std::optional<WatchedRun> run = WatchedRun::open(note)) run_.emplace(std::move(*run));
}

void RankOutput::take(const Milestone& milestone) {
  if (milestone.kind == Milestone::saved && !first_step_) first_step_ = milestone.step;
  if (milestone.kind == Milestone::saved) news_.saved_step = milestone.step;
  if (milestone.kind == Milestone::ended) news_.last_step = milestone.step;
  if (milestone.kind == Milestone::logged_restart) news_.logged_restarts = true;
}

void RankOutput::tick() {
  constexpr double long_silence_s = 2;
  if (!bar_ || bar_->total_steps == 0 || since_message_.seconds() < long_silence_s) return;
  const std::string waiting = fmt::format("held up: rank 0 is silent ({})", format_duration(since_message_.seconds()));
  if (std::exchange(bar_->waiting, waiting) != waiting) draw(*bar_);
}

void RankOutput::finish() {
  if (std::exchange(has_open_error_line_, false)) show(errors_, "\n");
  if (std::exchange(bar_, std::nullopt)) draw({});
}

void RankOutput::draw(const Progress& progress) {
  if (!out_.is_live() || !at_line_start_) return;
  // Under Slurm, the launcher that has the terminal reads this one's output.
  if (out_.is_relayed()) return out_.write(encode_line(progress));
  out_.draw(lay_out(progress, out_.columns(), out_));
}

// The bar comes back with its next message.
void RankOutput::show(const Screen& screen, std::string_view text) {
  if (bar_ && at_line_start_) {
    screen.print(text);
  } else {
    screen.write(text);
  }
  if (&screen == &out_ || screen.is_live()) at_line_start_ = text.ends_with('\n');
}

void RankOutput::show_output(int rank, std::string_view text) {
  log(rank, text);
  if (!logs_.empty() && !tee_) return;
  show(out_, tee_ && at_line_start_ ? fmt::format("[rank {}] {}", rank, text) : text);
}

void RankOutput::write_error(int rank, std::string_view text) {
  constexpr size_t most_remembered = 1000;
  log(rank, text);
  if (first_to_say_.size() == most_remembered) first_to_say_.clear();
  if (first_to_say_.emplace(text, rank).first->second != rank) return;
  show(errors_, text);
  has_open_error_line_ = !text.ends_with('\n');
}

void RankOutput::note(std::string_view text) {
  for (size_t rank = 0; rank < logs_.size(); ++rank) log(static_cast<int>(rank), text);
}

void RankOutput::log(int rank, std::string_view text) {
  try {
    if (static_cast<size_t>(rank) < logs_.size()) logs_[rank].write(text);
  } catch (const Error& error) {
    say_warning(fmt::format("{}. The job goes on without logs.", error.what()));
    logs_.clear();
  }
}

}  // namespace lockstep
