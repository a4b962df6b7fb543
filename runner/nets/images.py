"""A small convolutional network, whose depth follows the size of the image."""

from torch import Tensor, nn

WIDTH = 64  # features that an image becomes


class CNN(nn.Sequential):
    """Maps `[N, C, H, W]` to `[N, WIDTH]`, halving the sides until none is longer than 6."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        stride = 4 if min(height, width) >= 48 else 2 if min(height, width) > 16 else 1
        layers: list[nn.Module] = []
        while not layers or max(height, width) > 6:
            reach, filters = (stride + 1) // 2, 32 if layers else 16
            layers += [nn.Conv2d(channels, filters, 2 * reach + 1, stride, reach), nn.ReLU()]
            height, width = (height - 1) // stride + 1, (width - 1) // stride + 1
            channels, stride = filters, 2
        layers += [nn.Flatten(), nn.Linear(channels * height * width, WIDTH), nn.ReLU()]
        super().__init__(*layers)
        for layer in layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)


def scaled(pixels: Tensor, low: float, high: float) -> Tensor:
    """Pixels of any type as floats from 0 to 1."""
    return (pixels.float() - low).div_(high - low)
