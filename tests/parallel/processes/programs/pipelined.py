"""Run by each rank: random pipelines over all processes, beside the same work alone."""

import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from mindspore import Tensor, communication, nn, ops

communication.init()
RANK, SIZE = communication.get_rank(), communication.get_group_size()


class Net(nn.Cell):
    """Its first and last layers share a table."""

    def __init__(self, seed, stages=(), depth=2, parts=1):
        super().__init__()
        ms.set_seed(seed)
        self.words = nn.Embedding(16, 8)
        self.layers = nn.SequentialCell([nn.Dense(8, 8, activation="tanh") for _ in range(len(stages) or depth)])
        for layer, stage in zip(self.layers, stages, strict=False):
            layer.pipeline_stage = stage
            if parts > 1:
                layer.matmul.shard(((1, 1), (parts, 1)))

    def construct(self, tokens, labels):
        scores = ops.MatMul(transpose_b=True)(self.layers(self.words(tokens)), self.words.embedding_table)
        return ops.cross_entropy(scores, labels)


def trainer(net, count):
    return nn.TrainOneStepCell(nn.PipelineCell(net, count), nn.Momentum(net.trainable_params(), 0.1, 0.9))


def trained(step, batch):
    """The moments are sums of gradients."""
    losses = [step(*map(Tensor, batch)) for _ in range(2)]
    return [x.asnumpy() for x in (*losses, *step.get_parameters())]


def close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def check(width, laps, count, scheduler, splits_weights):
    batch, size = np.random.default_rng(count).integers(0, 16, (2, 2 * count), np.int32), SIZE // width
    ms.reset_auto_parallel_context()
    ms.set_context(mode=ms.PYNATIVE_MODE)
    alone = trained(trainer(Net(0, depth=width * laps), count), batch)
    ms.set_context(mode=ms.GRAPH_MODE)
    config = {"pipeline_interleave": laps > 1, "pipeline_scheduler": scheduler}
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", pipeline_stages=width, pipeline_config=config)
    net = Net(RANK, list(range(width)) * laps, parts=size if splits_weights else 1)
    step, own = trainer(net, count), np.split(batch, size, 1)[RANK % size]
    close(trained(step, own), alone)
    return net, step, own


# Every rank must draw the same cases, and none may go on alone to shrink one.
@settings(max_examples=int(sys.argv[2]), derandomize=True, database=None, deadline=None, phases=[Phase.generate])
@given(
    st.sampled_from([SIZE, 2]), st.integers(1, 2), st.integers(2, 5), st.sampled_from(["1f1b", "gpipe"]), st.booleans()
)
def check_random(width, laps, count, scheduler, splits_weights):
    check(width, laps, count, scheduler, splits_weights)


check_random()
net, step, (tokens, labels) = check(2, 2, 3, "1f1b", True)
step(Tensor(tokens), Tensor(labels))
for layer in net.layers:
    assert len(layer.weight.__storage__.array.addressable_shards) == (layer.pipeline_stage == 2 * RANK // SIZE)
path = str(Path(sys.argv[1], f"rank{RANK}.ckpt"))
ms.save_checkpoint(net, path)
with pytest.raises(RuntimeError, match="but got 99"):
    step(Tensor(tokens), Tensor(np.full_like(labels, 99)))
close([x.asnumpy() for x in net.get_parameters()], [x.asnumpy() for x in ms.load_checkpoint(path).values()])
print(f"rank {RANK} of {SIZE} is done")
