"""What every framework's script shares: the workloads' sizes, their data and their first weights."""

import zlib
from dataclasses import dataclass

import numpy as np

CLASSES = 10
MOMENTUM = 0.9
VOCABULARY = 1000
WIDTH = 256
HEADS = 4
# (output channels, stride) of each block.
RESNET_BLOCKS = [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]
MOBILENET_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]


@dataclass(frozen=True)
class Workload:
    """A batch's shape, and a learning rate low enough that rounding errors do not grow from step to step."""

    title: str
    shape: tuple[int, ...]
    learning_rate: float
    tokens: bool = False

    def batch(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        if self.tokens:
            inputs = random.integers(VOCABULARY, size=self.shape, dtype=np.int32)
        else:
            inputs = random.standard_normal(self.shape, dtype=np.float32)
        return inputs, random.integers(CLASSES, size=self.shape[0], dtype=np.int32)


WORKLOADS = {
    "mlp": Workload("MLP 784-512-512-10, batch 64", (64, 784), 1e-2),
    "lenet": Workload("LeNet-5, batch 64", (64, 1, 32, 32), 1e-2),
    "resnet": Workload("ResNet-18, 32x32, batch 16", (16, 3, 32, 32), 1e-4),
    "mobilenet": Workload("MobileNet-v1, 7 blocks, 96x96, batch 16", (16, 3, 96, 96), 1e-3),
    "transformer": Workload("Transformer encoder, 4 layers of 256, 8x128 tokens", (8, 128), 1e-3, tokens=True),
    "lstm": Workload("LSTM, 2 layers of 256, 64 steps, batch 32", (32, 64), 1e-1, tokens=True),
}
STANDARD = list(WORKLOADS)
# The models of networks.py, each at a usual size and an odd one.
for name, title, usual, odd in [
    ("resnet50", "ResNet-50", (8, 3, 224, 224), (5, 3, 161, 187)),
    ("efficientnet", "EfficientNet-B0", (8, 3, 224, 224), (5, 3, 161, 187)),
    ("convnext", "ConvNeXt-T", (4, 3, 224, 224), (5, 3, 161, 187)),
    ("unet", "U-Net", (2, 3, 256, 256), (3, 3, 112, 176)),
    ("vit", "ViT-S/16", (4, 3, 224, 224), (5, 3, 161, 187)),
    ("gru", "GRU, 2 layers of 300", (32, 100), (13, 57)),
    ("gpt", "GPT, 6 layers of 384", (4, 256), (3, 171)),
]:
    for key, shape in ((name, usual), (f"{name}-odd", odd)):
        WORKLOADS[key] = Workload(f"{title}, {'x'.join(map(str, shape))}", shape, 1e-7, tokens=len(shape) == 2)
NETWORKS = [name for name in WORKLOADS if name not in STANDARD]
for name, title, shape in [
    ("gpt", "GPT, 6 layers of 384", (16, 1024)),
    ("resnet50", "ResNet-50", (64, 3, 224, 224)),
    ("lstm", "LSTM, 2 layers of 256", (512, 128)),
    ("vit", "ViT-S/16", (64, 3, 224, 224)),
    ("convnext", "ConvNeXt-T", (32, 3, 224, 224)),
    ("unet", "U-Net", (16, 3, 256, 256)),
    ("mlp", "MLP 784-512-512-10", (16384, 784)),
]:
    WORKLOADS[f"{name}-large"] = Workload(f"{title}, {'x'.join(map(str, shape))}", shape, 1e-7, name in ("gpt", "lstm"))
LARGE = [name for name in WORKLOADS if name.endswith("-large")]  # sizes that suit a GPU


def _in_blocks(blocks: list[tuple[int, int]], channels: int, side: int, residual: bool) -> int:
    total = 0
    for outputs, stride in blocks:
        side //= stride
        if residual:
            total += side**2 * outputs * (9 * channels + 9 * outputs + (stride > 1) * channels)
        else:
            total += side**2 * channels * (9 + outputs)
        channels = outputs
    return total + channels * CLASSES


# In the convolutions and matrix products of one sample's forward pass.
MULTIPLICATIONS = {
    "mlp": 784 * 512 + 512 * 512 + 512 * CLASSES,
    "lenet": 28**2 * 25 * 6 + 10**2 * 25 * 6 * 16 + 400 * 120 + 120 * 84 + 84 * CLASSES,
    "resnet": 32**2 * 27 * 64 + _in_blocks(RESNET_BLOCKS, 64, 32, residual=True),
    "mobilenet": 48**2 * 27 * 32 + _in_blocks(MOBILENET_BLOCKS, 32, 48, residual=False),
    "transformer": 4 * 128 * (12 * WIDTH**2 + 2 * 128 * WIDTH),
    "lstm": 2 * 64 * 8 * WIDTH**2,
}

_MINDSPORE_NAMES = {"gamma": "weight", "beta": "bias", "embedding_table": "weight"}


def first_value(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A parameter's starting value, seeded by its dotted name, which either framework may spell."""
    owner, _, field = name.rpartition(".")
    field = _MINDSPORE_NAMES.get(field, field)
    random = np.random.default_rng(zlib.crc32(f"{owner}.{field}".encode()))
    noise = random.standard_normal(shape, dtype=np.float32)
    if len(shape) == 1:
        return 0.1 * noise + np.float32(field == "weight")
    return noise if owner == "embedding" else noise / np.float32(np.sqrt(np.prod(shape[1:])))
