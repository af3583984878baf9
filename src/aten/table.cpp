#include "aten/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "lockstep/aten/op_name.hpp"
#include "lockstep/aten/supported_ops.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/extern_function.hpp"

namespace lockstep::aten {
namespace {

std::vector<std::string_view> names_of(const Row& row) {
  std::vector<std::string_view> names;
  for (std::string_view rest = row.names; !rest.empty();) {
    names.push_back(rest.substr(0, rest.find(' ')));
    rest.remove_prefix(std::min(names.back().size() + 1, rest.size()));
  }
  return names;
}

}  // namespace

using MakeFamily = Family();

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      LOCKSTEP_EXTERN(MakeFamily, view_rows)(),        LOCKSTEP_EXTERN(MakeFamily, copy_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, creation_rows)(),    LOCKSTEP_EXTERN(MakeFamily, indexing_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, arithmetic_rows)(),  LOCKSTEP_EXTERN(MakeFamily, comparison_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, function_rows)(),    LOCKSTEP_EXTERN(MakeFamily, activation_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, reduction_rows)(),   LOCKSTEP_EXTERN(MakeFamily, sorting_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, product_rows)(),     LOCKSTEP_EXTERN(MakeFamily, distance_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, loss_rows)(),        LOCKSTEP_EXTERN(MakeFamily, fused_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, convolution_rows)(), LOCKSTEP_EXTERN(MakeFamily, padding_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, pool_rows)(),        LOCKSTEP_EXTERN(MakeFamily, norm_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, resampling_rows)(),  LOCKSTEP_EXTERN(MakeFamily, embedding_rows)(),
      LOCKSTEP_EXTERN(MakeFamily, recurrent_rows)(),   LOCKSTEP_EXTERN(MakeFamily, random_rows)(),
  };
  return all;
}

const Row* find_row(const OpName& op) {
  static const auto by_name = [] {
    std::map<std::string_view, const Row*> rows;
    for (const Family& family : families()) {
      for (const Row& row : family.rows) {
        for (const std::string_view name : names_of(row)) {
          expect(rows.emplace(name, &row).second, fmt::format("only one row has the op {}", name));
        }
      }
    }
    return rows;
  }();
  if (!op.is_aten()) return nullptr;
  auto found = by_name.find(op.name);
  if (found == by_name.end()) found = by_name.find(op.out_of_place());
  return found == by_name.end() ? nullptr : found->second;
}

std::string supported_ops() {
  std::string table = "| family | ops |\n|---|---|\n";
  for (const Family& family : families()) {
    std::set<std::string_view> names;
    for (const Row& row : family.rows) {
      for (const std::string_view name : names_of(row)) names.insert(name);
    }
    table += fmt::format("| {} | `{}` |\n", family.title, fmt::join(names, "` `"));
  }
  return table;
}

}  // namespace lockstep::aten
