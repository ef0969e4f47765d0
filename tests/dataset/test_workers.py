import importlib
import os
import random
import signal
import sys
import threading
import traceback

import numpy as np
import pytest
from dataset.samples import epochs, noise, numbers, values

import sporax.dataset as ds
from sporax.dataset import vision


class Source:
    def __init__(self, read, length=40):
        self.read, self.length = read, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.read(index)


def generated(read, workers=2, **options):
    return ds.GeneratorDataset(Source(read), "x", shuffle=False, num_parallel_workers=workers, **options)


def test_a_seeded_run_is_the_same_with_any_workers():
    def read(index):
        return vision.RandomCrop(200)(noise(220, 220, 3, seed=index)) + np.uint8(
            np.random.randint(9) + random.randint(0, 9)
        )

    def run(workers, processes):
        ds.config.set_seed(5)
        dataset = generated(read, workers, python_multiprocessing=processes).take(12)
        dataset = dataset.map(
            [vision.RandomResizedCrop(150), vision.RandomColorAdjust(0.4, 0.4, 0.4)], num_parallel_workers=workers
        )
        options = {"num_parallel_workers": workers, "python_multiprocessing": processes}
        return epochs(dataset.map(lambda image: image.sum() + np.random.rand(), **options), 2)

    first, second = alone = run(1, False)
    assert len({*first, *second}) == 24
    assert run(3, False) == run(64, True) == alone


def test_a_seeded_pipeline_and_a_loop_that_both_draw_do_not_disturb_each_other():
    ds.config.set_seed(1)
    dataset = generated(lambda index: np.random.rand(), 1)
    expected = np.random.RandomState(1).rand(40).tolist()
    pairs = [(x.item(), np.random.rand()) for (x,) in dataset.create_tuple_iterator(output_numpy=True)]
    ds.config.set_seed(1)
    assert pairs == list(zip(values(dataset), expected, strict=True))


def test_a_seeded_pipeline_that_draws_alone_still_reads_ahead():
    ds.config.set_seed(1)
    threads = values(generated(lambda index: threading.get_ident() + 0 * np.random.randint(2), 1))
    assert threads[-1] != threading.get_ident()


def test_unseeded_workers_do_not_repeat_each_other():
    assert len(set(values(generated(lambda index: np.random.rand())))) == 40


def test_workers_are_other_processes_and_not_forks(monkeypatch):
    monkeypatch.setattr(sys, "only_in_the_parent", True, raising=False)
    seen = values(generated(lambda index: np.array([os.getpid(), hasattr(sys, "only_in_the_parent")])))
    assert all(pid != os.getpid() and not inherited for pid, inherited in seen)


def test_workers_see_a_setting_that_changed_after_import(tmp_path, monkeypatch):
    (tmp_path / "project_data.py").write_text("scale = 1\ndef read(index):\n    return index * scale\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("project_data")
    module.scale = 3
    assert values(generated(module.read)) == list(range(0, 120, 3))


@pytest.mark.filterwarnings("error::sporax._src.core.errors.SporaxWarning")
def test_workers_can_use_tensors_dtypes_and_old_module_paths():
    import mindspore as ms
    import mindspore.dataset.transforms.c_transforms as old

    step, dtype = ms.Tensor(2.5), ms.int32
    assert values(generated(lambda index: old.TypeCast(dtype)(step * index * (dtype is ms.int32))).take(3)) == [0, 2, 5]


def test_a_large_array_reaches_the_workers_and_stays_unchanged():
    table = np.arange(40 * 8192.0).reshape(40, -1)

    def read(index):
        table[index] += 1
        return table[index, 0]

    assert values(generated(read)) == (table[:, 0] + 1).tolist()


class BadSample(Exception):
    def __init__(self, name, reason):
        super().__init__(f"{name} is {reason}")


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_keeps_its_type_traceback_and_sample_and_follows_the_good_rows(workers):
    def fragile(index):
        if index == 17:
            raise BadSample("a.jpg", "blurred")
        return index

    seen = []
    with pytest.raises(BadSample, match=r"a\.jpg is blurred") as caught:
        seen.extend(row[0].item() for row in generated(fragile, workers).map(lambda x: x))
    report = "".join(traceback.format_exception(caught.value))
    assert 'raise BadSample("a.jpg", "blurred")' in report
    assert "GeneratorDataset at sample 17" in report
    assert seen == list(range(17))


@pytest.mark.parametrize(
    ("die", "how"), [(lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9"), (lambda: os._exit(3), "exit code 3")]
)
def test_a_worker_that_dies_is_an_error(die, how):
    parent = os.getpid()
    with pytest.raises(RuntimeError, match=rf"died \(.*{how}\).*\b9\b"):
        values(generated(lambda index: die() if index == 9 and os.getpid() != parent else index))


def test_a_source_that_cannot_be_sent_is_read_here_with_a_warning():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="one worker.*lock"):
        assert values(generated(lambda index: index + lock.locked())) == list(range(40))


def test_reading_runs_ahead_but_not_far_and_stops_with_the_iterator():
    is_ahead, made = threading.Event(), []

    def endless():
        while True:
            made.append(threading.current_thread())
            if len(made) == 10:
                is_ahead.set()
            yield 0

    iterator = iter(ds.GeneratorDataset(endless, "x"))
    next(iterator)
    assert is_ahead.wait(30)
    del iterator
    assert not made[-1].is_alive()
    assert len(made) <= 1 + ds.config.get_prefetch_size()


def test_a_stop_iteration_in_a_map_does_not_end_the_epoch_quietly():
    with pytest.raises(RuntimeError):
        values(numbers(5).map(lambda x: next(iter([x] * int(x < 3)))))


def test_debug_mode_runs_everything_in_the_reading_thread(monkeypatch):
    monkeypatch.setattr("sporax._src.dataset.config._settings.debug", False)
    threads = []

    def note(x):
        threads.append(threading.current_thread())
        return x

    ds.config.set_debug_mode(True)
    data = ds.NumpySlicesDataset(np.arange(8), ["x"]).map(note, num_parallel_workers=2, python_multiprocessing=True)
    assert len(list(data)) == 8 and ds.config.get_debug_mode()
    assert threads == [threading.current_thread()] * 8
    with pytest.raises(TypeError, match="DebugHook"):
        ds.config.set_debug_mode(True, [note])


def test_debug_hooks_see_each_operation(capsys):
    seen = []

    class Note(ds.debug.DebugHook):
        def compute(self, *args):
            seen.append((self.prev_op_name, args[0][0].shape))

    def shapes(*operations):
        data = ds.NumpySlicesDataset(noise(1, 4, 6, 3), ["x"]).map(list(operations)).batch(1)
        return [x.shape for (x,) in data.create_tuple_iterator(num_epochs=1, output_numpy=True)]

    ds.config.set_debug_mode(True, [Note()])
    assert shapes(vision.CenterCrop(2), vision.HWC2CHW()) == [(1, 3, 2, 2)]
    assert seen == [("CenterCrop", (4, 6, 3)), ("CenterCrop", (2, 2, 3)), ("HWC2CHW", (3, 2, 2))]

    seen.clear()
    ds.config.set_debug_mode(False, [Note()])
    assert shapes(vision.CenterCrop(2), Note()) == [(1, 2, 2, 3)] and seen == [(None, (2, 2, 3))]

    capsys.readouterr()
    ds.config.set_debug_mode(True)
    shapes(vision.HWC2CHW())
    assert capsys.readouterr().out.splitlines()[2:] == [
        "The output of HWC2CHW:",
        "  column 0: uint8 of shape (3, 4, 6)",
    ]
