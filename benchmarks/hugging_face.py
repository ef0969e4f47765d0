"""Time eager library code: mindone on Sporax against transformers on PyTorch, in float32.

mindone must be installed as the README says. The models, 700 MB in all, are downloaded at first use.
"""

import argparse
import contextlib
import itertools
import os
import statistics
import sys
import time

import numpy as np
import worker
from run import SETTLE_SECONDS, interpreter, peer_python, start

SMOL, BERT = "HuggingFaceTB/SmolLM2-135M-Instruct", "google-bert/bert-base-uncased"
PROMPT = "The history of the printing press begins"
NEW_TOKENS, BATCH, BATCHES_IN_TURN, LENGTHS, RATE = 48, 8, 4, (16, 96), 2e-5
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}  # so that the losses can be compared


def decoding(is_torch):
    from transformers import AutoTokenizer

    ids = AutoTokenizer.from_pretrained(SMOL)(PROMPT, return_tensors="np").input_ids
    if is_torch:
        import torch
        from transformers import AutoModelForCausalLM

        model, ids = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32), torch.tensor(ids)
    else:
        import mindspore as ms
        from mindone.transformers import AutoModelForCausalLM

        model = AutoModelForCausalLM.from_pretrained(SMOL, mindspore_dtype=ms.float32, attn_implementation="eager")
        ids = ms.Tensor(ids)
    counts = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    return lambda: float(model.generate(ids, do_sample=False, **counts).sum())


def batches():
    """Yield padded batches, each as long as its longest sentence."""
    random = np.random.default_rng(0)
    while True:
        lengths = random.integers(LENGTHS[0] // 2, random.integers(*LENGTHS), BATCH, endpoint=True)
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        ids = random.integers(1000, 30_000, mask.shape) * mask
        yield {"input_ids": ids, "attention_mask": mask, "labels": random.integers(2, size=BATCH)}


def fine_tuning(is_torch):
    head = np.random.default_rng(1).normal(0, 0.02, (2, 768)).astype(np.float32)
    if is_torch:
        import torch
        from transformers import BertForSequenceClassification

        model = BertForSequenceClassification.from_pretrained(BERT, **NO_DROPOUT).train()
        model.classifier.weight.data, model.classifier.bias.data = torch.tensor(head), torch.zeros(2)
        optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)

        def step(batch):
            optimizer.zero_grad()
            loss = model(**{name: torch.tensor(x) for name, x in batch.items()}).loss
            loss.backward()
            optimizer.step()
            return loss.item()
    else:
        import mindspore as ms
        from mindone.transformers import BertForSequenceClassification

        model = BertForSequenceClassification.from_pretrained(BERT, attn_implementation="eager", **NO_DROPOUT)
        model.set_train()
        model.classifier.weight.set_data(ms.Tensor(head))
        model.classifier.bias.set_data(ms.mint.zeros(2))
        optimizer = ms.mint.optim.AdamW(model.trainable_params(), RATE)
        gradient = ms.value_and_grad(lambda batch: model(**batch)[0], None, optimizer.parameters)

        def step(batch):
            loss, gradients = gradient({name: ms.Tensor(x, ms.int32) for name, x in batch.items()})
            optimizer(gradients)
            model.classifier.bias.asnumpy()
            return loss.item()

    data = batches()
    return lambda: statistics.mean(map(step, itertools.islice(data, BATCHES_IN_TURN)))


def serve(task, framework):
    """Reply when the model is loaded, and then with the time and the result of one run for each turn."""
    run = {"decode": decoding, "fine-tune": fine_tuning}[task](framework == "PyTorch")
    worker.reply()
    for _ in sys.stdin:
        started = time.perf_counter()
        worker.reply(value=run(), seconds=time.perf_counter() - started, peak_bytes=worker.peak_bytes())


def measure(task, pythons, rounds):
    loading, turns = {}, {name: [] for name in pythons}
    with contextlib.ExitStack() as stack:
        workers = {}
        for name, python in pythons.items():
            started = time.perf_counter()
            environment = {**os.environ, "SPORAX_CACHE": "off"}
            if name == "PyTorch":
                environment.pop("PYTHONPATH", None)
            command = [*python, os.path.abspath(__file__), "--serve", task, name]
            workers[name] = stack.enter_context(start(command, environment))
            workers[name]()
            loading[name] = time.perf_counter() - started
        for _ in range(1 + rounds):
            for name, ask in workers.items():
                time.sleep(SETTLE_SECONDS)
                turns[name].append(ask(0))
    for name, (first, *later) in turns.items():
        print(
            f"{task}, {name}: loaded in {loading[name]:.1f} s, first run {first['seconds']:.2f} s, later ones",
            *(f"{turn['seconds']:.2f}" for turn in later),
            f"s, {later[-1]['peak_bytes'] / 2**20:.0f} MiB",
        )
    ours, theirs = turns.values()
    ratios = [b["seconds"] / a["seconds"] for a, b in zip(ours, theirs, strict=True)]
    print(f"{task}: {ratios[0]:.2f} times PyTorch's speed at first, then {statistics.median(ratios[1:]):.2f}")
    if not np.isclose(ours[0]["value"], theirs[0]["value"], 1e-3 if task == "fine-tune" else 0):
        sys.exit(f"The results differ: {ours[0]['value']} and {theirs[0]['value']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=["decode", "fine-tune"], default=["decode", "fine-tune"])
    parser.add_argument("--rounds", type=int, default=6, help="turns after the first (default: %(default)s)")
    parser.add_argument("--torch-python", type=interpreter, help="use this Python instead of .venv-torch")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
        return
    pythons = {
        "Sporax": [sys.executable, "-m", "sporax", "run"],
        "PyTorch": [options.torch_python or peer_python("torch")],
    }
    for task in options.tasks:
        measure(task, pythons, options.rounds)


if __name__ == "__main__":
    main()
