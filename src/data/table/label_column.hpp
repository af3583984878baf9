#pragma once

// A table's label, from the header to a sample's target. It is the last column of a `Table`.

#include "data/table/table_encoding.hpp"
#include "lockstep/data/open_data.hpp"

namespace lockstep {

/// Its place in the training file.
size_t find_label(const Header& header, const CsvOptions& options, const TargetRequest& targets,
                  const std::string& file);
WantedColumn label_to_fit(size_t place, const TargetRequest& targets, bool declared_categorical);

/// Whether NA and its like are categories of a column that had the `trained` ones.
bool has_markers_as_words(const std::string& column, std::span<const std::string> trained, const CsvOptions& options);
/// In a file that is read as the training file was.
WantedColumn trained_label(const Header& header, const TableEncoding& trained, const CsvOptions& options,
                           const SourceRequest& request);
/// Without names, only a column's place tells what it is. A file to predict may lack the label's.
void align_numbered_columns(Header& header, const TableEncoding& features, SourceUse use, const std::string& file);

/// Refuses a label that the loss cannot predict.
void check_label(const Table& table, const TargetRequest& targets, bool declared_categorical);
/// The category of the label that is written as the `ignore_index`, such as -1 or 255, and so is no class.
std::optional<int32_t> ignored_category(const Column& label, const SourceRequest& request);

/// The classes, or the scale.
Encoding encode_label(const Column& label, const Feature& fitted, const SourceRequest& request,
                      const std::string& file);
/// Each row's class index or standardised number, or 0 if the request is to predict. Refuses a class that `encoding`
/// lacks.
std::vector<float> encode_targets(const Table& table, const Encoding& encoding, bool case_sensitive,
                                  const SourceRequest& request);

TensorType label_type(const TargetRequest& targets);
/// `label` is one of `encode_targets`.
void write_label(float label, const TensorType& type, std::span<std::byte> into);

}  // namespace lockstep
