"""Train a small convolutional network on Fashion-MNIST, save it, load it again and test it.

This is a plain MindSpore script:

    sporax run examples/fashion_mnist.py              # the slice in examples/data
    sporax run examples/fashion_mnist.py --data DIR   # the whole set
"""

import argparse
import gzip
import sys
import tempfile
from pathlib import Path

import mindspore as ms
from mindspore import nn
from mindspore.dataset import MnistDataset, transforms, vision
from mindspore.train import LossMonitor, Model

BATCH_SIZE = 64
FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]


def conv_block(in_channels, out_channels):
    return nn.SequentialCell(
        nn.Conv2d(in_channels, out_channels, 3), nn.BatchNorm2d(out_channels), nn.ReLU(), nn.MaxPool2d(2, 2)
    )


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(conv_block(1, 16), conv_block(16, 32), nn.Flatten())
        self.classifier = nn.SequentialCell(nn.Dense(32 * 7 * 7, 128), nn.ReLU(), nn.Dense(128, 10))

    def construct(self, images):
        return self.classifier(self.features(images))


def unpack(data, folder):
    """Gather the four files, from `data` or the folders just inside it, unzipped as MindSpore needs them."""
    if not data.is_dir():
        sys.exit(f"There is no data folder '{data}'.")
    for name in FILES:
        found = [path for pattern in (name, f"{name}.gz") for path in [*data.glob(pattern), *data.glob(f"*/{pattern}")]]
        if not found:
            sys.exit(f"The data folder '{data}' has no {name} or {name}.gz.")
        content = found[0].read_bytes()
        (folder / name).write_bytes(gzip.decompress(content) if found[0].suffix == ".gz" else content)


def batches(folder, usage):
    dataset = MnistDataset(str(folder), usage, shuffle=usage == "train")
    dataset = dataset.map([vision.Rescale(1 / 255, 0), vision.Normalize([0.286], [0.353]), vision.HWC2CHW()], "image")
    dataset = dataset.map(transforms.TypeCast(ms.int32), "label")
    return dataset.batch(BATCH_SIZE, drop_remainder=usage == "train")


def train(dataset, epochs):
    net, steps = Net(), dataset.get_dataset_size()
    rates = nn.cosine_decay_lr(0.0, 0.002, epochs * steps, 1, epochs * steps)
    model = Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), rates))
    model.train(epochs, dataset, callbacks=[LossMonitor(steps)])
    return net


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data", help="a folder of IDX files")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(1)

    with tempfile.TemporaryDirectory() as scratch:
        unpack(args.data, Path(scratch))
        checkpoint = f"{scratch}/net.ckpt"
        ms.save_checkpoint(train(batches(scratch, "train"), args.epochs), checkpoint)

        net = Net()
        ms.load_param_into_net(net, ms.load_checkpoint(checkpoint))
        scores = Model(net, nn.CrossEntropyLoss(), metrics={"accuracy"}).eval(batches(scratch, "test"))
    print(f"test accuracy: {scores['accuracy']:.2%}")


if __name__ == "__main__":
    main()
