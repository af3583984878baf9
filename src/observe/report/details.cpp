#include <algorithm>

#include "lockstep/observe/figures.hpp"
#include "observe/report/sections.hpp"

namespace lockstep::report {
namespace {

// Past these, the fraction of dead units is shown as a warning, and then as a fault.
constexpr double doubtful_fraction = 0.5;
constexpr double bad_fraction = 0.9;

Html layer_row(std::string_view name, const Curve& curve, Scale scale, double length, std::string_view tone,
               std::string_view figure) {
  return html(
      "<tr class='{}'><td class='name'>{}</td><td>{}</td><td><div class='meter'><i "
      "style='width:{:.1f}%'></i></div></td>"
      "<td class='n'>{}</td></tr>\n",
      tone, name, draw_small(curve, scale), 100 * length, figure);
}

Html gradient_norms(const History& run) {
  std::vector<double> last;
  for (const LayerHistory& layer : run.layers) {
    if (!layer.grad_norm.empty()) last.push_back(layer.grad_norm.back().y);
  }
  const Axis wide(last, Scale::automatic, 0.05);
  const Axis axis = wide.is_logarithmic() ? wide : Axis(last, Scale::from_zero);
  Html rows;
  for (const LayerHistory& layer : run.layers) {
    if (layer.grad_norm.empty()) continue;
    const double norm = layer.grad_norm.back().y;
    rows += layer_row(layer.name, layer.grad_norm, Scale::automatic, axis.place_of(norm), norm > 0 ? "c0" : "bad",
                      fmt::format("{:.3g}", norm));
  }
  return table("layers",
               html("<th>gradient norm</th><th>over the run</th><th colspan='2'>at the end{}</th>",
                    axis.is_logarithmic() ? ", log scale" : ""),
               rows);
}

Html dead_fractions(const History& run) {
  Html rows;
  for (const LayerHistory& layer : run.layers) {
    if (layer.dead_fraction.empty()) continue;
    const double fraction = layer.dead_fraction.back().y;
    const char* tone = fraction < doubtful_fraction ? "c0" : fraction < bad_fraction ? "doubtful" : "bad";
    rows += layer_row(layer.name, layer.dead_fraction, Scale::from_zero, fraction, tone, percent(fraction));
  }
  return table("layers", html("<th>dead units</th><th>over the run</th><th colspan='2'>at the end</th>"), rows);
}

double total_ms(const RankTimes& rank) { return rank.data_ms + rank.compute_ms + rank.wait_ms; }

}  // namespace

Html layers(const History& run) {
  Html tables = gradient_norms(run);
  tables += dead_fractions(run);
  if (tables.empty()) return {};
  return section("Layers",
                 "A layer whose gradient is far below the others' learns little. A dead unit gives the same output "
                 "whatever the sample, and passes no gradient back.",
                 html("<div class='pair'>{}</div>", tables));
}

Html rank_times(const History& run) {
  double longest = 0;
  for (const RankTimes& rank : run.ranks) longest = std::max(longest, total_ms(rank));
  if (longest <= 0) return {};
  Html rows;
  for (size_t index = 0; index < run.ranks.size(); ++index) {
    const RankTimes& rank = run.ranks[index];
    Html bar;
    Html figures;
    for (const auto& [colour, ms] : {std::pair{"c1", rank.data_ms}, {"c0", rank.compute_ms}, {"idle", rank.wait_ms}}) {
      bar += html("<i class='{}' style='width:{:.1f}%'></i>", colour, 100 * ms / longest);
      figures += html("<td class='n'>{:.{}f}</td>", ms, longest < 10 ? 3 : 1);
    }
    rows += html("<tr><td>rank {}</td><td><div class='stack'>{}</div></td>{}</tr>\n", index, bar, figures);
  }
  const Html headings = html(
      "<th></th><th></th><th class='n'><span class='key c1'>data</span></th><th class='n'><span class='key c0'>compute"
      "</span></th><th class='n'><span class='key idle'>waiting</span></th>");
  return section("Where a step's time goes",
                 "Mean milliseconds per step. Time in data means that the loader cannot keep up. Every rank waits for "
                 "the slowest, which is the one that waits least; if all wait, the all-reduce is the limit.",
                 table("ranks", headings, rows));
}

}  // namespace lockstep::report
