"""Pre-train a small BERT, with a dynamic loss scale, on the Python language reference that comes with Python.

sporax run examples/bert_pretraining.py
"""

import argparse
import collections
import re
from pydoc_data.topics import topics

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.common.initializer import Normal

UNKNOWN, MASK = 0, 1
VOCABULARY, LENGTH, MASKED, WIDTH, HEADS, LAYERS, BATCH = 1024, 16, 3, 64, 4, 2, 64


def read_corpus():
    """Return the text as ids of words and punctuation, split into a part for training and one that is held out."""
    paragraphs = list(dict.fromkeys(part for text in topics.values() for part in text.lower().split("\n\n")))
    tokens = [re.findall(r"[a-z_]+|[.,:;()]", paragraph) for paragraph in paragraphs]
    counts = collections.Counter(token for paragraph in tokens for token in paragraph)
    ids = {token: number for number, (token, _) in enumerate(counts.most_common(VOCABULARY - 2), start=2)}
    parts = [], []
    for number, paragraph in enumerate(tokens):
        parts[number % 10 == 0].extend(ids.get(token, UNKNOWN) for token in paragraph)
    return [np.array(part, np.int32) for part in parts]


def masked_batch(text, random, size=BATCH):
    """Return passages with some tokens hidden, the places of those in the flattened batch, and what they were."""
    passages = text[random.integers(len(text) - LENGTH, size=(size, 1)) + np.arange(LENGTH)]
    places = (random.random((size, LENGTH)).argsort()[:, :MASKED] + LENGTH * np.arange(size)[:, None]).ravel()
    labels = passages.flat[places]
    passages.flat[places] = MASK
    return ms.Tensor(passages), ms.Tensor(places, ms.int32), ms.Tensor(labels)


class EncoderLayer(nn.Cell):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm([WIDTH]), nn.LayerNorm([WIDTH])
        self.project, self.merge = nn.Dense(WIDTH, 3 * WIDTH), nn.Dense(WIDTH, WIDTH)
        self.feed_forward = nn.SequentialCell(nn.Dense(WIDTH, 4 * WIDTH), nn.GELU(), nn.Dense(4 * WIDTH, WIDTH))
        self.dropout = nn.Dropout(p=0.1)
        # Positions enter as a learned bias of attention. Each head starts out looking at one neighbour.
        distances = np.arange(LENGTH) - np.arange(LENGTH)[:, None]
        self.nearness = ms.Parameter(ms.Tensor([4.0 * (distances == step) for step in (-2, -1, 1, 2)], ms.float32))

    def attend(self, x):
        heads = self.project(x).reshape(-1, LENGTH, 3, HEADS, WIDTH // HEADS).transpose(2, 0, 3, 1, 4)
        scores = ops.matmul(heads[0], heads[1].swapaxes(-1, -2)) * (WIDTH // HEADS) ** -0.5 + self.nearness
        return self.merge(ops.matmul(ops.softmax(scores), heads[2]).swapaxes(1, 2).reshape(x.shape))

    def construct(self, x):
        x = x + self.dropout(self.attend(self.attention_norm(x)))
        return x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))


class MaskedLanguageModel(nn.Cell):
    """Returns the cross entropy of its guesses at the hidden tokens."""

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH, embedding_table=Normal(0.3))
        self.encoder = nn.SequentialCell([EncoderLayer() for _ in range(LAYERS)])
        self.norm, self.guess = nn.LayerNorm([WIDTH]), nn.Dense(WIDTH, VOCABULARY)
        self.loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")

    def construct(self, passages, places, labels):
        hidden = self.encoder(self.words(passages)).reshape(-1, WIDTH)
        return self.loss(self.guess(self.norm(ops.gather(hidden, places, 0))), labels)


unscale = ops.MultitypeFuncGraph("unscale")


@unscale.register("Tensor", "Tensor")
def unscale_one(scale, gradient):
    return gradient * ops.Reciprocal()(scale)


class PretrainingStep(nn.TrainOneStepWithLossScaleCell):
    """Scale the loss, unscale and clip the gradients, and apply them unless one of them overflowed."""

    def construct(self, *batch):
        loss = self.network(*batch)
        status, scale = self.start_overflow_check(loss, self.scale_sense)
        gradients = self.grad(self.network, self.weights)(*batch, ops.ones_like(loss) * scale)
        gradients = self.grad_reducer(self.hyper_map(ops.partial(unscale, scale), gradients))
        overflow = self.process_loss_scale(self.get_overflow_status(status, gradients))
        if not overflow:
            self.optimizer(ops.clip_by_global_norm(gradients, 1.0))
        return loss, overflow


class WarmUpThenDecay(nn.learning_rate_schedule.LearningRateSchedule):
    def __init__(self, peak, steps):
        super().__init__()
        self.rise, self.fall = nn.WarmUpLR(peak, steps // 20 + 1), nn.PolynomialDecayLR(peak, 0.0, steps, 1.0)

    def construct(self, global_step):
        return ops.minimum(self.rise(global_step), self.fall(global_step))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--float16", action="store_true", help="compute in half precision, where the scale matters")
    options = parser.parse_args()
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(0)
    random = np.random.default_rng(0)
    text, held_out = read_corpus()
    test_batch = masked_batch(held_out, random, 512)

    network = MaskedLanguageModel()
    if options.float16:
        network = ms.amp.auto_mixed_precision(network, "O1")
    weights = network.trainable_params()
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": 0.01},
        {"params": [weight for weight in weights if weight.ndim == 1]},
    ]
    optimizer = nn.AdamWeightDecay(groups, WarmUpThenDecay(2e-3, options.steps))
    step = PretrainingStep(network, optimizer, nn.DynamicLossScaleUpdateCell(2**24, 2, 200))

    frequencies = (np.bincount(text, minlength=VOCABULARY) + 1) / (len(text) + VOCABULARY)
    print(f"Held-out loss of guessing by word frequency: {-np.log(frequencies[test_batch[2].asnumpy()]).mean():.2f}")
    losses, skipped = [], 0
    for count in range(1, options.steps + 1):
        loss, overflow = step.set_train()(*masked_batch(text, random))
        losses.append(float(loss))
        skipped += bool(overflow)
        if count in (1, options.steps) or count % 100 == 0:
            test_loss = float(network.set_train(False)(*test_batch))
            print(
                f"step {count:4}  loss {np.mean(losses):.2f}  held out {test_loss:.2f}"
                f"  scale {float(step.scale_sense):.0f}  skipped {skipped}"
            )
            losses.clear()


if __name__ == "__main__":
    main()
