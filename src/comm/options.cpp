#include "lockstep/comm/options.hpp"

namespace lockstep {

DistributedOptions read_distributed_options(const Section& section) {
  const DistributedOptions defaults;
  return {
      .bucket_mb = section.number("bucket_mb", {.help = "Gradients are all-reduced in buckets of about this many MiB.",
                                                .fallback = defaults.bucket_mb,
                                                .above = 0,
                                                .max = 1 << 20}),
      .bf16_gradients = section.choice("grad_dtype", {.help = "How gradients travel between hosts and between GPUs.",
                                                      .fallback = "fp32",
                                                      .choices = {"fp32", "bf16"}}) == 1,
      .shard_optimizer = section.flag_or_auto(
          "shard_optimizer",
          "Whether the ranks of each host divide the optimizer's state among them, as in ZeRO-1. With auto, CPUs do, "
          "and GPUs do if the run would not fit otherwise."),
      .timeout_s = section.number("timeout_s", {.help = "A rank that makes no progress for this long ends the job.",
                                                .fallback = defaults.timeout_s,
                                                .above = 0,
                                                .max = 1e6}),
      .check_replicas_every = section.integer(
          "check_replicas_every", {.help = "Steps between comparisons of the ranks' weights; 0 for only before a save.",
                                   .fallback = defaults.check_replicas_every,
                                   .min = 0}),
      .audit_every = section.integer(
          "audit_every",
          {.help = "Steps between audits, in which all ranks compute the same gradients and compare them; 0 for never.",
           .fallback = defaults.audit_every,
           .min = 0}),
  };
}

}  // namespace lockstep
