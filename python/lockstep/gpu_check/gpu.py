"""A GPU's name, its peak rate, and how much of its memory is in use."""

import re
import subprocess
from dataclasses import dataclass

# NVIDIA's figures for bf16 products with fp32 sums, in TFLOP/s: without sparsity, so half of what its data sheets
# put first. The keys match the driver's whole name, since "A10G" or a slice by MIG has another peak.
PEAK_TFLOPS = {
    r"A100[ -](SXM4|PCIE|\d+GB PCIe)(-\d+GB)?": 312,
    "A10": 125,
    "A30": 165,
    "A40": 149.7,
    "L4": 121,
    "L40S": 362,
    r"H100 \d+GB HBM3": 989,
    "H100 PCIe": 756,
    "H100 NVL": 835,
    "H200": 989,
    "H200 NVL": 835,
    "B200": 2250,
    "RTX A6000": 154.8,
    "GeForce RTX 3090": 71,
    "GeForce RTX 4090": 165.2,
    "GeForce RTX 5090": 209.5,
}


@dataclass(frozen=True)
class Gpu:
    description: str
    name: str
    pci: str

    def peak_tflops(self) -> float | None:
        name = self.name.removeprefix("NVIDIA ")
        return next((peak for pattern, peak in PEAK_TFLOPS.items() if re.fullmatch(pattern, name)), None)

    def used_mib(self) -> int | None:
        """Of all processes, since in a container nvidia-smi cannot tell whose it is. None if it gives no figure."""
        query = ["nvidia-smi", "--query-gpu=pci.bus_id,memory.used", "--format=csv,noheader,nounits"]
        try:
            answer = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True).stdout
        except (OSError, subprocess.SubprocessError):
            return None
        # nvidia-smi ignores CUDA_VISIBLE_DEVICES. In a virtual machine it may give a lone GPU another address.
        address = rf"{self.pci}\.\w+" if len(answer.splitlines()) > 1 else ""
        found = re.search(rf"{address}, *(\d+)", answer, re.IGNORECASE)
        return int(found[1]) if found else None


def read_gpus(listing: str) -> list[Gpu]:
    """From the output of `cuda_op_check gpus`."""
    lines = re.findall(r"^(GPU \d+: (.*), [^,]*, PCI (\S+))$", listing, re.MULTILINE)
    return [Gpu(*line) for line in lines]
