"""From a job's timings to a row of the report."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lockstep.gpu_check.benchmark.workloads import Workload
from lockstep.gpu_check.report import Finding


@dataclass(frozen=True)
class Row:
    workload: Workload
    step_ms: Sequence[float]
    flops_in_a_step: float
    peak_tflops: float | None
    memory_mib: int | None
    step: int
    loss: float
    remark: str = ""

    @property
    def rate(self) -> float:
        return 1000 * self.workload.units_in_a_step / statistics.median(self.step_ms)

    @property
    def tflops(self) -> float:
        return self.flops_in_a_step / statistics.median(self.step_ms) / 1e9

    @property
    def share_of_peak(self) -> float | None:
        return self.tflops / self.peak_tflops if self.peak_tflops else None

    def cells(self) -> dict[str, str]:
        low, median, high = statistics.quantiles(self.step_ms, n=4, method="inclusive")
        return {
            "a second": f"{self.rate:,.0f} {self.workload.unit}",
            "ms a step": f"{median:.2f} ({low:.2f} to {high:.2f})",
            "TFLOP/s": f"{self.tflops:.0f}",
            "share of the peak": "unknown" if self.share_of_peak is None else f"{self.share_of_peak:.1%}",
            "GPU memory": "not measured" if self.memory_mib is None else f"{self.memory_mib:,} MiB",
            "loss": f"{self.loss:.3f} at step {self.step}",
        }

    def finding(self) -> Finding:
        speed, ms, tflops, share, memory, loss = self.cells().values()
        text = f"{speed} a second{self.remark}\n{ms} ms a step; {tflops} TFLOP/s, share of the peak {share}; "
        figures = {
            f"{self.workload.unit}_per_second": self.rate,
            "step_ms": self.step_ms,
            "tflops": self.tflops,
            "share_of_peak": self.share_of_peak,
            "memory_mib": self.memory_mib,
        }
        return Finding(f"{text}GPU memory {memory}; loss {loss}", figures)


def markdown(rows: Mapping[tuple[str, str], Row]) -> str:
    """The keys are a workload's name and a side's."""
    lines = []
    for (name, side), row in sorted(rows.items(), key=lambda item: item[0][0]):
        ours = rows.get((name, "lockstep"))
        ratio = f"{ours.rate / row.rate:.2f}" if ours and ours is not row else ""
        lines.append({"workload": name, "side": side + row.remark, **row.cells(), "lockstep, times as fast": ratio})
    table = [list(lines[0]), ["---"] * len(lines[0]), *(list(line.values()) for line in lines)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)
