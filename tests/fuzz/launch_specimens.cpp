// What the launcher reads. Nothing here starts a process or opens a socket.

#include "fuzz/target.hpp"
#include "launch/layout.hpp"
#include "launch/rank_output.hpp"
#include "launch/slurm/job.hpp"
#include "lockstep/guard/drill.hpp"

namespace lockstep::test {
namespace {

using Files = std::vector<SpecimenFile>;

void read_tagged_output(const DataFolder& /*folder*/, const Files& files) {
  const Screen screen(stdout);
  TagSplitter splitter([&](std::optional<int> /*rank*/, std::string_view line) {
    const std::optional<RelayMessage> message = decode_line(line);
    if (const auto* progress = message ? std::get_if<Progress>(&*message) : nullptr) lay_out(*progress, 100, screen);
  });
  for (const SpecimenFile& piece : files) splitter.feed(piece.content);
  splitter.flush();
}

}  // namespace

std::vector<Specimen> launch_specimens() {
  const Progress progress{
      .step = 3, .total_steps = 9, .epoch = 1, .loss = 2, .lr = 0.1, .samples_per_second = 50, .trend = "7530"};
  return {
      {{{"hosts",
         "# two hosts\nnode-a slots=4\r\n\nme@node-b.invalid max_slots = 2 port=22 // b\nnode-a\n/* c */ ^node-c\n"}},
       [](const DataFolder& folder, const Files& /*files*/) {
         list_hosts({.hostfile = folder.path() / "hosts"}, {}).full().ranks();
       }},
      {{{.content = "node-a:2"}, {.content = "1:1"}, {.content = "4"}},
       [](const DataFolder& /*folder*/, const Files& files) {
         // The word "auto" would have it look for GPUs.
         list_hosts(
             {.ranks_per_host = "0" + files[2].content, .host_count = files[1].content, .hosts = {files[0].content}},
             {});
       }},
      {{{"openmpi-mca-params.conf", "# a comment\norte_default_hostfile = none\n--mca btl_tcp_if_exclude lo\n"}},
       [](const DataFolder& folder, const Files& /*files*/) {
         MpiSettings({}, folder.path()).find({"btl_tcp_if_exclude"});
       }},
      {{{.content = "2(x3),1"}},
       [](const DataFolder& /*folder*/, const Files& files) { parse_tasks_per_node(files[0].content); }},
      {{{.content = "nan_grad@12:1"}},
       [](const DataFolder& /*folder*/, const Files& files) { parse_drill(files[0].content, 2, 100); }},
      {{{.content = "[1,0]<stdout>:" + encode_line(progress) + "mpirun's own\n[1,1]<std"},
        {.content = "err>:a[x@1,0]<stdout>:" + encode_line(RunFolderNote{.path = "a b/run", .holder = "pid 1 on a"})}},
       read_tagged_output},
  };
}

}  // namespace lockstep::test
