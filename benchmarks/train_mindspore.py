"""Train one workload with MindSpore's API. Run it with `python` for MindSpore, or `sporax run` for Sporax."""

import os

import mindspore as ms
import networks
import worker
from mindspore import nn, ops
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


class Classifier(nn.Cell):
    """A body, the mean over some of its output's axes, and a dense head."""

    def __init__(self, body, features, axes=None):
        super().__init__()
        self.body = nn.SequentialCell(body)
        self.head = nn.Dense(features, CLASSES)
        self.axes = axes

    def construct(self, x):
        x = self.body(x)
        return self.head(x if self.axes is None else ops.mean(x, self.axes))


def mlp():
    return Classifier([nn.Dense(784, 512), nn.ReLU(), nn.Dense(512, 512), nn.ReLU()], 512)


def lenet():
    body = []
    for inputs, outputs in [(1, 6), (6, 16)]:
        body += [nn.Conv2d(inputs, outputs, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)]
    return Classifier([*body, nn.Flatten(), nn.Dense(400, 120), nn.ReLU(), nn.Dense(120, 84), nn.ReLU()], 84)


def conv_norm(inputs, outputs, kernel, stride=1, groups=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, pad_mode="pad", padding=kernel // 2, group=groups)
    return [conv, nn.BatchNorm2d(outputs)]


class Residual(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.main = nn.SequentialCell(
            [*conv_norm(inputs, outputs, 3, stride), nn.ReLU(), *conv_norm(outputs, outputs, 3)]
        )
        self.shortcut = nn.SequentialCell(conv_norm(inputs, outputs, 1, stride)) if stride > 1 else None
        self.relu = nn.ReLU()

    def construct(self, x):
        return self.relu(self.main(x) + (x if self.shortcut is None else self.shortcut(x)))


def resnet():
    channels = 64
    body = [*conv_norm(3, channels, 3), nn.ReLU()]
    for outputs, stride in RESNET_BLOCKS:
        body.append(Residual(channels, outputs, stride))
        channels = outputs
    return Classifier(body, channels, (2, 3))


def mobilenet():
    channels = 32
    body = [*conv_norm(3, channels, 3, 2), nn.ReLU()]
    for outputs, stride in MOBILENET_BLOCKS:
        body += [*conv_norm(channels, channels, 3, stride, channels), nn.ReLU()]
        body += [*conv_norm(channels, outputs, 1), nn.ReLU()]
        channels = outputs
    return Classifier(body, channels, (2, 3))


class EncoderLayer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.query = nn.Dense(WIDTH, WIDTH)
        self.key = nn.Dense(WIDTH, WIDTH)
        self.value = nn.Dense(WIDTH, WIDTH)
        self.merge = nn.Dense(WIDTH, WIDTH)
        self.attention_norm = nn.LayerNorm((WIDTH,), epsilon=1e-5)
        self.feed_forward = nn.SequentialCell([nn.Dense(WIDTH, 4 * WIDTH), nn.GELU(), nn.Dense(4 * WIDTH, WIDTH)])
        self.output_norm = nn.LayerNorm((WIDTH,), epsilon=1e-5)
        self.scale = (WIDTH // HEADS) ** -0.5

    def split_heads(self, x):
        return ops.transpose(ops.reshape(x, (x.shape[0], x.shape[1], HEADS, -1)), (0, 2, 1, 3))

    def construct(self, x):
        query = self.split_heads(self.query(x))
        key = self.split_heads(self.key(x))
        value = self.split_heads(self.value(x))
        attention = ops.softmax(ops.matmul(query, ops.transpose(key, (0, 1, 3, 2))) * self.scale, -1)
        context = ops.reshape(ops.transpose(ops.matmul(attention, value), (0, 2, 1, 3)), x.shape)
        x = self.attention_norm(x + self.merge(context))
        return self.output_norm(x + self.feed_forward(x))


class Transformer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.CellList([EncoderLayer() for _ in range(4)])
        self.head = nn.Dense(WIDTH, CLASSES)

    def construct(self, tokens):
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(ops.mean(x, 1))


class Recurrent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2, batch_first=True)
        self.head = nn.Dense(WIDTH, CLASSES)

    def construct(self, tokens):
        states, _ = self.lstm(self.embedding(tokens))
        return self.head(ops.mean(states, 1))


MODELS = {
    "mlp": mlp,
    "lenet": lenet,
    "resnet": resnet,
    "mobilenet": mobilenet,
    "transformer": Transformer,
    "lstm": Recurrent,
    **networks.MODELS,
}


def inference(model, sample, mode):
    """A step that reads the model's first output. With the mode "onnx", onnxruntime runs the exported model."""
    model.set_train(False)
    if mode != "onnx":
        return lambda: float(model(ms.Tensor(sample)).asnumpy()[0, 0])
    import onnxruntime

    ms.export(model, ms.Tensor(sample), file_name="model", file_format="ONNX")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession("model.onnx", options)
    feed = {session.get_inputs()[0].name: sample}
    return lambda: float(session.run(None, feed)[0][0, 0])


def built(name, dtype):
    """A workload's model with its first weights. They and the norms stay in float32."""
    model = MODELS[name.partition("-")[0]]()
    for weight in model.trainable_params():
        weight.set_data(ms.Tensor(first_value(weight.name, weight.shape)))
    return model if dtype == "float32" else ms.amp.auto_mixed_precision(model, "O2", getattr(ms, dtype))


def training(model, workload):
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    optimizer = nn.Momentum(model.trainable_params(), workload.learning_rate, MOMENTUM)
    return nn.TrainOneStepCell(nn.WithLossCell(model, loss), optimizer).set_train()


def main():
    arguments = worker.parse_arguments(__doc__, ["graph", "eager", "onnx"])
    workload = WORKLOADS[arguments.workload]
    ms.set_context(mode=ms.GRAPH_MODE if arguments.mode == "graph" else ms.PYNATIVE_MODE)
    ms.set_context(device_target=arguments.device.upper())
    if ms.get_context("device_target") != arguments.device.upper():
        raise SystemExit("There is no GPU that Sporax can use.")
    model = built(arguments.workload, arguments.dtype)
    if arguments.infer:
        return worker.run(inference(model, workload.batch()[0][:1], arguments.mode), arguments.serve)
    train, weights = training(model, workload), model.trainable_params()
    inputs, labels = map(ms.Tensor, workload.batch())

    def step():
        value = train(inputs, labels)
        # In eager mode the loss can be ready before the update is. The head's bias is updated last.
        weights[-1].asnumpy()
        return float(value.asnumpy())

    peak_bytes = ms.runtime.max_memory_allocated if arguments.device == "gpu" else worker.peak_bytes
    worker.run(step, arguments.serve, peak_bytes)


if __name__ == "__main__":
    main()
