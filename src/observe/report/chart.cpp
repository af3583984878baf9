#include "observe/report/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>

namespace lockstep::report {
namespace {

constexpr size_t palette_size = 8;
constexpr size_t most_dots = 40;
// With fewer points, a median would hide more than noise.
constexpr size_t least_to_smooth = 40;
constexpr size_t median_points = 120;
constexpr double no_ceiling = std::numeric_limits<double>::infinity();

// Labels and marks are placed in percent, and curves lie in a stretched box, so a chart fits any width without a
// script.
struct Frame {
  Axis across;
  Axis up;

  double x(double step) const { return 100 * across.place_of(step); }
  double y(double value) const { return 100 * (1 - up.place_of(value)); }

  Html points(const Curve& curve) const {
    Html text;
    for (const Point& point : curve) text += html("{:.2f},{:.1f} ", x(point.x), y(point.y));
    return text;
  }
};

// A spike of a millionfold would flatten all else, so the axis ends some way above the running medians.
double ceiling_of(const Chart& chart) {
  constexpr double headroom = 10;
  double highest = 0;
  for (const Line& line : chart.lines) {
    if (line.stroke == Stroke::abandoned) continue;
    for (const Point& point : line.stroke == Stroke::noisy ? smooth(*line.curve, median_points) : *line.curve) {
      highest = std::max(highest, point.y);
    }
  }
  return highest > 0 ? headroom * highest : no_ceiling;
}

Frame frame_around(std::span<const Curve> curves, std::vector<double> steps, Scale scale, Scale step_scale,
                   double ceiling = no_ceiling) {
  std::vector<double> values;
  for (const Curve& curve : curves) {
    for (const Point& point : curve) {
      steps.push_back(point.x);
      values.push_back(std::min(point.y, ceiling));
    }
  }
  return {.across = Axis(steps, step_scale), .up = Axis(values, scale, 0.06)};
}

std::string note_on(const Frame& frame, std::span<const Curve> curves) {
  double peak = std::numeric_limits<double>::lowest();
  for (const Curve& curve : curves) {
    for (const Point& point : curve) peak = std::max(peak, point.y);
  }
  std::string scale = frame.up.is_logarithmic() ? "log scale" : "";
  if (peak <= frame.up.value_at(1)) return scale;
  return fmt::format("{}{}off the chart up to {:.3g}", scale, scale.empty() ? "" : "; ", peak);
}

Html grid(const Frame& frame) {
  Html lines;
  for (const double tick : frame.up.ticks()) {
    lines +=
        html("<line class='grid' x2='100%' y1='{0:.1f}%' y2='{0:.1f}%'/><text class='y' x='-8' y='{0:.1f}%'>{1}</text>",
             frame.y(tick), tick_label(tick));
  }
  for (const double tick : frame.across.ticks()) {
    if (tick != std::floor(tick)) continue;
    lines += html("<text class='x' x='{:.1f}%' y='100%' dy='18'>{}</text>", frame.x(tick), tick_label(tick));
  }
  return html("{}<line class='base' x2='100%' y1='100%' y2='100%'/>", lines);
}

const char* class_of(Stroke stroke) {
  return std::array{"plain", "noisy", "dotted", "abandoned"}.at(static_cast<size_t>(stroke));
}

// `kept` is the line's curve, thinned. The script reads its values out under the pointer.
Html curve_of(const Line& line, const Curve& kept, const Frame& frame) {
  Html values;
  if (line.stroke != Stroke::abandoned) {
    for (const Point& point : kept) values += html("{:.0f}:{:.4g} ", point.x, point.y);
  }
  const bool smoothed = line.stroke == Stroke::noisy && line.curve->size() >= least_to_smooth;
  const Stroke stroke = line.stroke == Stroke::noisy && !smoothed ? Stroke::plain : line.stroke;
  Html drawn = html("<polyline class='curve {} {}' data-label='{}' data-values='{}' points='{}'/>\n", class_of(stroke),
                    colour_class(line.colour), line.label, values, frame.points(kept));
  if (smoothed) {
    drawn += html("<polyline class='median {}' points='{}'/>\n", colour_class(line.colour),
                  frame.points(smooth(*line.curve, median_points)));
  }
  return drawn;
}

Html dots_of(const Line& line, const Curve& kept, const Frame& frame) {
  Html dots;
  if (kept.size() > (line.stroke == Stroke::dotted ? most_dots : 1)) return dots;
  for (const Point& point : kept) {
    dots += html("<circle class='dot {}' cx='{:.2f}%' cy='{:.1f}%' r='3.5'/>", colour_class(line.colour),
                 frame.x(point.x), frame.y(point.y));
  }
  return dots;
}

Html marks_of(std::vector<Mark> marks, const Frame& frame) {
  // The gravest on top.
  std::ranges::stable_sort(marks, {}, [](const Mark& mark) { return mark.event->action; });
  Html drawn;
  for (const auto& [event, anchor] : marks) {
    drawn += html(
        "<a class='mark {0}' href='#{1}'><title>step {2}: {0} ({3})</title><line x1='{4:.2f}%' x2='{4:.2f}%' "
        "y2='100%'/>"
        "<circle cx='{4:.2f}%' r='5'/></a>",
        name_of(event->action), anchor, event->step, name_of(event->guard), frame.x(static_cast<double>(event->step)));
  }
  return drawn;
}

Html legend_of(const Chart& chart) {
  Html keys;
  std::set<std::string> named;
  for (const Line& line : chart.lines) {
    if (line.curve->empty() || !named.insert(line.label).second) continue;
    keys += html("<span class='key {} {}'>{}</span>", class_of(line.stroke), colour_class(line.colour), line.label);
  }
  for (const Mark& mark : chart.marks) {
    const char* action = name_of(mark.event->action);
    if (named.insert(action).second) keys += html("<span class='key event {0}'>{0}</span>", action);
  }
  return keys;
}

}  // namespace

std::string colour_class(size_t colour) { return fmt::format("c{}", colour % palette_size); }

Html draw(const Chart& chart) {
  std::vector<Curve> kept;
  std::vector<double> marked_steps;
  kept.reserve(chart.lines.size());
  marked_steps.reserve(chart.marks.size());
  for (const Line& line : chart.lines) {
    kept.push_back(thin(*line.curve, chart.large && line.stroke != Stroke::abandoned ? 800 : 300));
  }
  for (const Mark& mark : chart.marks) marked_steps.push_back(static_cast<double>(mark.event->step));
  if (std::ranges::all_of(kept, &Curve::empty)) return {};

  const Frame frame = frame_around(kept, std::move(marked_steps), chart.scale, Scale::from_zero, ceiling_of(chart));
  Html curves;
  Html dots;
  for (size_t i = 0; i < kept.size(); ++i) {
    if (kept[i].empty()) continue;
    curves += curve_of(chart.lines[i], kept[i], frame);
    dots += dots_of(chart.lines[i], kept[i], frame);
  }
  return html(
      "<figure class='card chart{0}'><figcaption><h3>{1}<small>{2}</small></h3><span "
      "class='legend'>{3}</span></figcaption>"
      "<div class='plot' data-steps='{4}'><svg role='img' aria-label='{1}, by step'>{5}\n"
      "<svg viewBox='0 0 100 100' preserveAspectRatio='none'>{6}</svg>{7}{8}</svg></div></figure>\n",
      chart.large ? " large" : "", chart.title, note_on(frame, kept), chart.large ? legend_of(chart) : Html{},
      frame.across.value_at(1), grid(frame), curves, dots, marks_of(chart.marks, frame));
}

Html draw_small(const Curve& curve, Scale scale) {
  if (curve.size() < 2) return {};
  const Curve kept = thin(curve, 48);
  return html("<svg class='spark' viewBox='0 0 100 100' preserveAspectRatio='none'><polyline points='{}'/></svg>",
              frame_around({&kept, 1}, {}, scale, Scale::linear).points(kept));
}

}  // namespace lockstep::report
