"""The module in imported.pt2. That file is kept beside the check, since a GPU machine may lack PyTorch.

python -m lockstep.gpu_check.peer.imported      writes it anew
"""

import io
import json
import zipfile

import torch
from torch import Tensor, nn
from torch.nn import functional

from lockstep.gpu_check.small_models import ARCHIVE


class Imported(nn.Module):
    """Has what no list of layers can: it takes [3, 8, 8], and tells 5 classes apart."""

    def __init__(self) -> None:
        super().__init__()
        self.image = nn.Sequential(
            nn.Conv2d(3, 6, 3, stride=2, padding=1, padding_mode="reflect", bias=False),
            nn.BatchNorm2d(6),
            nn.Hardswish(),
            nn.Conv2d(6, 12, 3, padding=1, groups=6),
            nn.ConvTranspose2d(12, 3, 2, stride=2),
            nn.PixelUnshuffle(2),
            nn.AdaptiveAvgPool2d((3, 2)),
        )
        self.volume = nn.Conv3d(2, 2, (3, 1, 1), padding="same")
        self.line = nn.Conv1d(12, 10, 3, dilation=2)
        self.encoder = nn.TransformerEncoderLayer(10, 2, 12, dropout=0.1, activation="gelu", batch_first=True)
        self.memory = nn.GRU(10, 10, batch_first=True)
        self.weight = nn.Parameter(torch.randn(10, 5) / 3)
        self.bias = nn.Parameter(torch.zeros(5))

    def forward(self, image: Tensor) -> Tensor:
        x = self.volume(self.image(image).unflatten(1, (2, 6))).reshape(-1, 12, 6)
        tokens = self.encoder(self.line(x).transpose(1, 2))
        states, _ = self.memory(tokens)
        # It follows the data alone, so that no rounding can change it.
        mask = image[:, 0, :2, :2].cumsum(2) > 0
        x = states + functional.scaled_dot_product_attention(states, tokens, tokens, mask)
        return torch.addmm(self.bias, x.sort(1).values.mean(1), self.weight)


def write_archive() -> None:
    torch.manual_seed(0)
    whole = io.BytesIO()
    batch = ({0: torch.export.Dim("batch")},)
    torch.export.save(torch.export.export(Imported(), (torch.zeros(4, 3, 8, 8),), dynamic_shapes=batch), whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(ARCHIVE, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("models/model.json"):
                program = json.loads(content)
                # The traces would name the files of whoever ran this.
                for node in program["graph_module"]["graph"]["nodes"]:
                    node["metadata"] = {"nn_module_stack": node["metadata"]["nn_module_stack"]}
                content = json.dumps(program, separators=(",", ":")).encode()
            if "/.data/" not in name and "/sample_inputs/" not in name:
                target.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    write_archive()
