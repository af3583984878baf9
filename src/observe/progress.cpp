#include "lockstep/observe/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "lockstep/observe/figures.hpp"

namespace lockstep {
namespace {

struct Piece {
  std::string text;
  Colour colour = Colour::none;
};

struct Layout {
  int64_t bar = 0;
  size_t sparkline = 0;
  bool epoch = false;
  bool rate = false;
  const char* speed_unit = nullptr;
  bool loss = true;
};

// From the widest to the narrowest.
constexpr std::array layouts{
    Layout{.bar = 30, .sparkline = 16, .epoch = true, .rate = true, .speed_unit = " samples/s"},
    Layout{.bar = 20, .sparkline = 16, .epoch = true, .rate = true, .speed_unit = " samples/s"},
    Layout{.bar = 16, .sparkline = 12, .rate = true, .speed_unit = " samples/s"},
    Layout{.bar = 10, .sparkline = 8, .rate = true, .speed_unit = " samples/s"},
    Layout{.bar = 10, .sparkline = 8, .rate = true, .speed_unit = "/s"},
    Layout{.bar = 6, .sparkline = 6, .rate = true, .speed_unit = "/s"},
    Layout{.bar = 8, .sparkline = 8},
    Layout{.bar = 6},
    Layout{},
    Layout{.loss = false},
};

std::string repeat(std::string_view text, int64_t times) {
  std::string all;
  for (int64_t i = 0; i < times; ++i) all += text;
  return all;
}

std::string sparkline(std::string_view trend, size_t width) {
  constexpr std::array blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const size_t count = std::min(width, trend.size());
  std::string line;
  for (size_t i = 0; i < count; ++i) {
    const size_t first = i * trend.size() / count;
    const char highest = std::ranges::max(trend.substr(first, ((i + 1) * trend.size() / count) - first));
    line += blocks.at(std::clamp(highest - '0', 0, 7));
  }
  return line + std::string(width - count, ' ');
}

// Each figure has a least width, so that the line stands still while they change.
std::vector<Piece> pieces_of(const Progress& progress, const Layout& layout) {
  std::vector<Piece> pieces;
  if (progress.total_steps > 0) {
    const std::string total = std::to_string(progress.total_steps);
    const auto step = static_cast<double>(std::clamp<int64_t>(progress.step, 0, progress.total_steps));
    const auto done =
        static_cast<int64_t>(static_cast<double>(layout.bar) * step / static_cast<double>(progress.total_steps));
    pieces = {{fmt::format(" {:>{}}/{}{}", progress.step, total.size(), total, layout.bar > 0 ? " " : "")},
              {repeat("━", done), Colour::cyan},
              {repeat("─", layout.bar - done), Colour::dim}};
  }
  if (progress.epoch > 0) {
    if (layout.epoch) pieces.push_back({fmt::format("  epoch {}", progress.epoch)});
    const bool has_one = progress.losses.empty();
    if (layout.loss)
      pieces.push_back({has_one ? fmt::format("  loss {:<#7.4g}", progress.loss) : progress.losses, Colour::bold});
    if (layout.sparkline > 0 && has_one)
      pieces.push_back({" " + sparkline(progress.trend, layout.sparkline), Colour::cyan});
  }
  if (!progress.waiting.empty()) {
    pieces.push_back({"  " + progress.waiting, Colour::yellow});
    return pieces;
  }
  if (progress.epoch > 0 && layout.rate) pieces.push_back({fmt::format("  lr {:<7.2g}", progress.lr)});
  if (progress.samples_per_second > 0) {
    if (layout.speed_unit != nullptr) {
      pieces.push_back({fmt::format("  {:>5}{}", abbreviate(progress.samples_per_second), layout.speed_unit)});
    }
    pieces.push_back({fmt::format("  {} left", format_duration(progress.seconds_left))});
  }
  return pieces;
}

size_t width_of(const std::vector<Piece>& pieces) {
  size_t width = 0;
  for (const Piece& piece : pieces) width += columns_of(piece.text);
  return width;
}

}  // namespace

std::string lay_out(const Progress& progress, size_t columns, const Screen& screen) {
  // Some terminals wrap as soon as the last column is written.
  size_t room = std::max<size_t>(columns, 1) - 1;
  std::vector<Piece> pieces;
  for (const Layout& layout : layouts) {
    pieces = pieces_of(progress, layout);
    if (width_of(pieces) <= room) break;
  }
  std::string line;
  for (const Piece& piece : pieces) {
    const std::string text = fit_to(piece.text, room);
    room -= columns_of(text);
    line += screen.paint(piece.colour, text);
  }
  return line;
}

}  // namespace lockstep
