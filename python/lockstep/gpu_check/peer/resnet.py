"""ResNets with torchvision's layers and names, by the keys of lockstep's preset. A GPU machine may lack torchvision."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}

Filters = tuple[int, int, int]  # Their count, size and stride.


def conv(channels: int, count: int, size: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(channels, count, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return layer


class Block(nn.Module):
    def __init__(self, channels: int, convolutions: Sequence[Filters], stride: int) -> None:
        super().__init__()
        self.depth = len(convolutions)
        self.channels = channels
        for number, filters in enumerate(convolutions, start=1):
            self.add_module(f"conv{number}", conv(self.channels, *filters))
            self.channels = filters[0]
            self.add_module(f"bn{number}", nn.BatchNorm2d(self.channels))
        self.downsample: nn.Module = nn.Identity()
        if stride > 1 or channels != self.channels:
            self.downsample = nn.Sequential(conv(channels, self.channels, 1, stride), nn.BatchNorm2d(self.channels))

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number in range(1, self.depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(y))
            if number == self.depth:
                y += self.downsample(x)
            y = y.relu_()
        return y


def resnet(num_classes: int, depth: int = 18, stem: str = "imagenet") -> nn.Module:
    small = stem == "small"
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv1=conv(3, 64, 3, 1) if small else conv(3, 64, 7, 2),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.Identity() if small else nn.MaxPool2d(3, stride=2, padding=1),
    )
    channels = 64
    for stage, count in enumerate(BLOCKS[depth]):
        width, blocks = 64 << stage, []
        for index in range(count):
            stride = 2 if stage > 0 and index == 0 else 1
            basic = [(width, 3, stride), (width, 3, 1)]
            bottleneck = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            blocks.append(Block(channels, bottleneck if depth == 50 else basic, stride))
            channels = blocks[-1].channels
        layers[f"layer{stage + 1}"] = nn.Sequential(*blocks)
    layers.update(avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(channels, num_classes))
    return nn.Sequential(layers)
