"""The PyTorch twins of the models in train_mindspore.py: channels last, with fused SGD and fused attention."""

import torch

# isort: split
import networks  # which takes the layers of the framework that it finds imported
import worker
from torch import nn
from torch.nn import functional
from workloads import (
    CLASSES,
    HEADS,
    MOBILENET_BLOCKS,
    MOMENTUM,
    RESNET_BLOCKS,
    VOCABULARY,
    WIDTH,
    WORKLOADS,
    first_value,
)


class Classifier(nn.Module):
    """A body, the mean over some of its output's axes, and a dense head."""

    def __init__(self, body, features, axes=None):
        super().__init__()
        self.body = nn.Sequential(*body)
        self.head = nn.Linear(features, CLASSES)
        self.axes = axes

    def forward(self, x):
        x = self.body(x)
        return self.head(x if self.axes is None else x.mean(self.axes))


def relu():
    return nn.ReLU(inplace=True)


def mlp():
    return Classifier([nn.Linear(784, 512), relu(), nn.Linear(512, 512), relu()], 512)


def lenet():
    body = []
    for inputs, outputs in [(1, 6), (6, 16)]:
        body += [nn.Conv2d(inputs, outputs, 5, bias=False), relu(), nn.MaxPool2d(2, 2)]
    return Classifier([*body, nn.Flatten(), nn.Linear(400, 120), relu(), nn.Linear(120, 84), relu()], 84)


def conv_norm(inputs, outputs, kernel, stride=1, groups=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.main = nn.Sequential(*conv_norm(inputs, outputs, 3, stride), relu(), *conv_norm(outputs, outputs, 3))
        self.shortcut = nn.Sequential(*conv_norm(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()
        self.relu = relu()

    def forward(self, x):
        return self.relu(self.main(x) + self.shortcut(x))


def resnet():
    channels = 64
    body = [*conv_norm(3, channels, 3), relu()]
    for outputs, stride in RESNET_BLOCKS:
        body.append(Residual(channels, outputs, stride))
        channels = outputs
    return Classifier(body, channels, (2, 3))


def mobilenet():
    channels = 32
    body = [*conv_norm(3, channels, 3, 2), relu()]
    for outputs, stride in MOBILENET_BLOCKS:
        body += [*conv_norm(channels, channels, 3, stride, channels), relu()]
        body += [*conv_norm(channels, outputs, 1), relu()]
        channels = outputs
    return Classifier(body, channels, (2, 3))


class EncoderLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(WIDTH, WIDTH)
        self.key = nn.Linear(WIDTH, WIDTH)
        self.value = nn.Linear(WIDTH, WIDTH)
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"), nn.Linear(4 * WIDTH, WIDTH))
        self.output_norm = nn.LayerNorm(WIDTH)

    def forward(self, x):
        heads = (layer(x).unflatten(-1, (HEADS, -1)).transpose(1, 2) for layer in (self.query, self.key, self.value))
        context = functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(x.shape)
        x = self.attention_norm(x + self.merge(context))
        return self.output_norm(x + self.feed_forward(x))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.Sequential(*(EncoderLayer() for _ in range(4)))
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, tokens):
        return self.head(self.layers(self.embedding(tokens)).mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2, batch_first=True)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, tokens):
        states, _ = self.lstm(self.embedding(tokens))
        return self.head(states.mean(1))


MODELS = {
    "mlp": mlp,
    "lenet": lenet,
    "resnet": resnet,
    "mobilenet": mobilenet,
    "transformer": Transformer,
    "lstm": Recurrent,
    **networks.MODELS,
}


def main():
    arguments = worker.parse_arguments(__doc__, ["eager", "compile"])
    workload = WORKLOADS[arguments.workload]
    model = MODELS[arguments.workload.partition("-")[0]]()
    with torch.no_grad():
        for name, weight in model.named_parameters():
            weight.copy_(torch.from_numpy(first_value(name, tuple(weight.shape))))
    inputs, labels = map(torch.from_numpy, workload.batch())
    device = "cuda" if arguments.device == "gpu" else "cpu"
    model, inputs, labels = model.to(device), inputs.to(device), labels.to(device, torch.long)
    torch.backends.cudnn.benchmark = True  # XLA also searches for the fastest convolutions
    if arguments.dtype != "float32":
        model.forward = torch.autocast(device, getattr(torch, arguments.dtype))(model.forward)
    if inputs.ndim == 4:
        model, inputs = (item.to(memory_format=torch.channels_last) for item in (model, inputs))
    optimizer = torch.optim.SGD(model.parameters(), workload.learning_rate, MOMENTUM, fused=True)
    if arguments.mode == "compile":
        model = torch.compile(model)
    if arguments.infer:
        model.eval()
        with torch.inference_mode():
            return worker.run(lambda: model(inputs[:1])[0, 0].item(), arguments.serve)

    def step():
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(inputs).float(), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    worker.run(step, arguments.serve, torch.cuda.max_memory_allocated if device == "cuda" else worker.peak_bytes)


if __name__ == "__main__":
    main()
