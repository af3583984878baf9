#include "lockstep/ops/indexing.hpp"

#include <algorithm>
#include <map>

#include "aten/dtypes.hpp"
#include "aten/masked_updates.hpp"
#include "aten/shapes/common.hpp"
#include "lockstep/core/error.hpp"
#include "lockstep/core/text.hpp"
#include "lockstep/ops/shapes.hpp"

namespace lockstep::aten {
namespace {

Tensor flat(Tensor x) { return reshape(x, {-1}); }
Tensor tensor_with_an_axis(Call& c, std::string_view name = "self") { return with_an_axis(c.tensor(name)); }
Operand value_to_write(Call& c, std::string_view name = "value") {
  return fill_value(c.operand(name), c.result_dtype());
}

ops::Indices indices_of(Call& c) {
  ops::Indices indices = c.optional_tensors("indices");
  const auto* list = indices.empty() ? nullptr : c.find("indices")->as<pt2::Argument::List>();
  for (size_t i = 0; list != nullptr && i < list->size(); ++i) {
    // Bytes are an old way to write a mask.
    const auto* tensor = (*list)[i].as<pt2::Argument::TensorName>();
    if (tensor != nullptr && c.program_graph().meta(tensor->name).dtype == pt2::ScalarType::u8) {
      indices.at(i) = cast(indices.at(i).value(), DType::boolean);
    }
  }
  return indices;
}

/// The lone mask, with its tensor's rank.
Tensor covering_mask(Call& c) {
  const Tensor mask = c.tensors("indices").at(0);
  Shape shape = mask.shape();
  shape.resize(c.tensor().dim(), 1);
  return reshape(mask, shape);
}

Results indexed(Call& c) {
  // Most functions and their slopes are finite at 1.
  return c.overload() == in_full_shape ? where(covering_mask(c), c.tensor(), 1) : index(c.tensor(), indices_of(c));
}

Results put_at_indices(Call& c) {
  c.ignore("unsafe");
  if (c.overload() == in_full_shape) {
    const Tensor values = c.tensor("values");
    return where(covering_mask(c), c.flag("accumulate", false) ? c.tensor() + values : values, c.tensor());
  }
  return index_put(c.tensor(), indices_of(c), c.tensor("values"), c.flag("accumulate", false));
}

Results gathered(Call& c) {
  c.ignore("sparse_grad");
  return as_result(c, gather(tensor_with_an_axis(c), c.dim(), tensor_with_an_axis(c, "index")));
}

Results taken(Call& c, std::string_view index_name) {
  return as_result(c, index(flat(c.tensor()), {c.tensor(index_name)}));
}

Results taken_along_dim(Call& c) {
  if (!c.has("dim")) return taken(c, "indices");
  const Tensor x = c.tensor();
  const int dim = c.dim();
  Shape shape = c.result_shape();
  const Tensor picks = expand(wrap_index(c.tensor("indices"), x.size(dim)), shape);
  shape.at(x.axis(dim)) = x.size(dim);
  return gather(expand(x, shape), dim, picks);
}

Results put(Call& c) {
  return as_result(
      c, index_put(flat(c.tensor()), {flat(c.tensor("index"))}, flat(c.tensor("source")), c.flag("accumulate", false)));
}

ops::ScatterReduction scatter_reduction(Call& c) {
  using enum ops::ScatterReduction::Kind;
  static const std::map<std::string, ops::ScatterReduction::Kind> kinds{
      {"sum", sum}, {"add", sum}, {"prod", prod}, {"multiply", prod}, {"mean", mean}, {"amax", amax}, {"amin", amin}};
  const std::string name = c.text("reduce", "sum");
  if (!kinds.contains(name)) refuse("is not supported with reduce={}", quote(name));
  return {.kind = kinds.at(name), .include_self = c.flag("include_self", true)};
}

Results scattered_and_reduced(Call& c) {
  const Tensor picks = tensor_with_an_axis(c, "index");
  const Tensor source = c.has("src") ? tensor_with_an_axis(c, "src") : expand(c.tensor("value"), picks.shape());
  return as_result(c, scatter_reduce(tensor_with_an_axis(c), c.dim(), picks, source, scatter_reduction(c)));
}

Results scattered(Call& c) {
  if (c.has("reduce")) return scattered_and_reduced(c);
  const Operand source = c.has("src") ? tensor_with_an_axis(c, "src") : value_to_write(c);
  return as_result(c, scatter(tensor_with_an_axis(c), c.dim(), tensor_with_an_axis(c, "index"), source));
}

Results reduced_at_index(Call& c) {
  Tensor source = tensor_with_an_axis(c, "source");
  if (c.has("alpha")) source = source * fill_value(c.operand("alpha"), c.result_dtype());
  return as_result(c, index_reduce(tensor_with_an_axis(c), c.dim(), c.tensor("index"), source, scatter_reduction(c)));
}

Results copied_at_index(Call& c) {
  return as_result(c, index_copy(tensor_with_an_axis(c), c.dim(), c.tensor("index"), tensor_with_an_axis(c, "source")));
}

Results filled_at_index(Call& c) {
  const Tensor x = tensor_with_an_axis(c);
  return as_result(c, index_copy(x, c.dim(), wrap_index(c.tensor("index"), x.size(c.dim())), value_to_write(c)));
}

Results chosen(Call& c) {
  return where(cast(c.tensor("condition"), DType::boolean), value_to_write(c, "self"), value_to_write(c, "other"));
}

Results masked_fill(Call& c) { return where(cast(c.tensor("mask"), DType::boolean), value_to_write(c), c.tensor()); }

Results masked_scatter(Call& c) {
  const Shape shape = c.result_shape();
  // With one value more, a lone one is not repeated.
  const Tensor values = pad(flat(c.tensor("source")), 0, 0, 1);
  return index_put(expand(c.tensor(), shape), {expand(c.tensor("mask"), shape)}, values, false);
}

Results scattered_into_slice(Call& c) {
  c.ignore("end");
  const Tensor x = c.tensor();
  const int dim = c.dim("dim", 0);
  const int64_t start = c.integer("start", 0);
  return slice_scatter(x, cast(c.tensor("src"), x.dtype()), dim,
                       std::max<int64_t>(start < 0 ? start + x.size(dim) : start, 0), c.integer("step", 1));
}

Results scattered_into_selection(Call& c) {
  const Tensor x = c.tensor();
  const int64_t position = c.integer("index");
  return slice_scatter(x, unsqueeze(cast(c.tensor("src"), x.dtype()), c.dim()), c.dim(),
                       position < 0 ? position + x.size(c.dim()) : position);
}

Results scattered_into_diagonal(Call& c) {
  const Tensor x = c.tensor();
  const Tensor positions = diagonal(reshape(ops::arange(c.graph(), x.numel()), x.shape()), c.integer("offset", 0),
                                    c.dim("dim1", 0), c.dim("dim2", 1));
  return as_result(c, index_copy(flat(x), 0, positions, flat(c.tensor("src"))));
}

Results filled_diagonal(Call& c) {
  const Tensor x = c.tensor();
  const Tensor first = positions_along(x, 0);
  const int64_t period = x.size(1) + 1;
  const Tensor row = c.flag("wrap", false) ? first - (floor_divide(first, period) * period) : first;
  Tensor is_on = row == positions_along(x, 1);
  for (int dim = 2; dim < x.dim(); ++dim) is_on = logical_and(is_on, row == positions_along(x, dim));
  return where(is_on, value_to_write(c, "fill_value"), x);
}

}  // namespace

Family indexing_rows() {
  return {"Indexing",
          {
              {"index _unsafe_index", indexed},
              {"index_put _unsafe_index_put _index_put_impl", put_at_indices},
              {"index_select",
               [](Call& c) { return as_result(c, index_select(tensor_with_an_axis(c), c.dim(), c.tensor("index"))); }},
              {"index_add index_reduce", reduced_at_index},
              {"index_copy", copied_at_index},
              {"index_fill", filled_at_index},
              {"gather", gathered},
              {"take", [](Call& c) { return taken(c, "index"); }},
              {"take_along_dim", taken_along_dim},
              {"put", put},
              {"scatter", scattered},
              {"scatter_add scatter_reduce", scattered_and_reduced},
              {"where", chosen},
              {"masked_fill", masked_fill},
              {"masked_scatter", masked_scatter},
              {"slice_scatter", scattered_into_slice},
              {"select_scatter", scattered_into_selection},
              {"diagonal_scatter", scattered_into_diagonal},
              {"fill_diagonal_", filled_diagonal},
              {"one_hot", [](Call& c) { return one_hot(c.tensor(), c.integer("num_classes")); }},
          }};
}

}  // namespace lockstep::aten
