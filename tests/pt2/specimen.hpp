#pragma once

#include <map>
#include <string>

namespace lockstep::test {

/// An archive's files, by their paths below its root.
using ArchiveFiles = std::map<std::string, std::string>;

/// A small model as torch.export would save it, exported with a batch of 5:
///
///   def forward(self, batch):
///       y = F.linear(batch["x"], self.weight)
///       y[:, 1:].relu_()
///       with torch.no_grad():
///           flat = y.view(y.shape[0] * 2)
///       return {"scores": y, "flat": flat}
///
/// `weight` is [[0, 2, 4], [1, 3, 5]], stored transposed, and `tied` is tied to it. `steps` is the i64 buffer [7].
ArchiveFiles specimen_files();

std::string zipped_archive(const ArchiveFiles& files, const std::string& root = "net/");

}  // namespace lockstep::test
