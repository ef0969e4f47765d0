import itertools
import threading

import numpy as np
import pytest
from dataset.samples import arrays, epochs, noise, numbers, rows, values
from hypothesis import given
from hypothesis import strategies as st

import sporax
import sporax.dataset as ds
from sporax.dataset import transforms, vision


def abc():
    return ds.GeneratorDataset([(1, 2, 3)] * 2, ["a", "b", "c"])


STAGES = st.one_of(
    st.integers(1, 9).map(lambda n: (lambda d: d.take(n), lambda v: v[:n])),
    st.integers(0, 9).map(lambda n: (lambda d: d.skip(n), lambda v: v[n:])),
    st.integers(1, 3).map(lambda n: (lambda d: d.repeat(n), lambda v: v * n)),
    st.integers(2, 4).map(lambda n: (lambda d: d.filter(lambda x: x % n), lambda v: [x for x in v if x % n])),
    st.just((lambda d: d.map(lambda x: 3 * x + 1), lambda v: [3 * x + 1 for x in v])),
    st.just((lambda d: d + d, lambda v: v + v)),
)


@given(st.integers(1, 40), st.lists(STAGES, max_size=5), st.integers(1, 7), st.booleans())
def test_any_chain_of_stages_acts_like_the_same_steps_on_a_list(count, stages, size, drop):
    dataset, expected = numbers(count), list(range(count))
    for on_dataset, on_list in stages:
        dataset, expected = on_dataset(dataset), on_list(expected)
    batches = [expected[k : k + size] for k in range(0, len(expected), size)]
    batches = [batch for batch in batches if len(batch) == size or not drop]
    dataset = dataset.batch(size, drop)
    assert dataset.get_dataset_size() == len(batches)
    assert epochs(dataset, 2) == [batches, batches]


@given(st.integers(1, 60), st.integers(2, 80))
def test_shuffle_keeps_every_row_and_looks_no_further_than_its_buffer(count, buffer_size):
    order = values(numbers(count).shuffle(buffer_size))
    assert sorted(order) == list(range(count))
    assert all(value < place + buffer_size for place, value in enumerate(order))


@pytest.mark.parametrize("set_seed", [ds.config.set_seed, sporax.set_seed])
def test_a_seed_repeats_the_run_and_each_epoch_differs(set_seed):
    dataset = numbers(50, shuffle=True).shuffle(8)
    assert values(dataset) != values(dataset)
    set_seed(3)
    first, second = epochs(dataset, 2)
    assert first != second
    assert epochs(dataset, 2) == [first, second]
    set_seed(4)
    assert values(dataset) != first


def test_under_a_seed_zipped_datasets_shuffle_alike():
    ds.config.set_seed(1)
    assert all(row["x"] == row["y"] for row in rows(ds.zip((numbers(30, "x", True), numbers(30, "y", True)))))


def test_set_init_step_resumes_where_a_seeded_run_was():
    ds.config.set_seed(0)
    dataset = numbers(10, shuffle=True).batch(2)
    whole = epochs(dataset, 3)
    dataset.set_init_step(7)
    assert epochs(dataset, 2) == [whole[1][2:], whole[2]]


def test_map_puts_its_outputs_where_mindspore_does():
    assert rows(abc().map(lambda a: a + 5))[0] == {"a": 6, "b": 2, "c": 3}
    assert abc().map(lambda b: b, "b", "x").get_col_names() == ["a", "x", "c"]
    assert list(rows(abc().map(lambda b: (b, -b), "b", ["x", "y"]))[0].items()) == [
        ("x", 2),
        ("y", -2),
        ("a", 1),
        ("c", 3),
    ]
    assert list(rows(abc().map(lambda b: b, "b", column_order=["c", "b"]))[0].items()) == [("c", 3), ("b", 2)]
    assert abc().map(lambda b: b, "b", "x", ["x", "a"]).get_col_names() == ["x", "a"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: abc().map(lambda a: a, "z"), r"column 'z'.*\['a', 'b', 'c'\]"),
        (lambda: abc().map(lambda a: (a, a)), "output_columns"),
        (lambda: abc().rename("a", "b"), "one name"),
        (lambda: abc().zip(abc()), "one name"),
        (lambda: abc() + abc().project(["b", "a", "c"]), "same order"),
        (lambda: ds.GeneratorDataset([np.ones(1), np.ones(2)], "x", shuffle=False).batch(2), r"'x'.*\(1,\) and \(2,\)"),
        (lambda: ds.GeneratorDataset([1, 1.5], "x", shuffle=False).batch(2), "int64 and float64"),
        (lambda: ds.GeneratorDataset([(1, 2)], "x"), "1 values.*got 2"),
        (lambda: ds.GeneratorDataset([1], "x", [sporax.float32]), "float32, but got int64"),
    ],
)
def test_a_pipeline_that_does_not_fit_together_says_why(build, message):
    with pytest.raises(RuntimeError, match=message):
        rows(build())


def test_many_small_rows_are_transformed_exactly_as_one_by_one():
    images = noise(70, 9, 9, 3)
    chain = [
        vision.Resize(12),
        vision.Rescale(1 / 255, 0.1),
        vision.Normalize([0.1, 0.2, 0.3], [1, 2, 3]),
        vision.HWC2CHW(),
    ]
    dataset = ds.NumpySlicesDataset({"image": images, "label": np.arange(70)}, shuffle=False)
    for transform in chain:
        dataset = dataset.map(transform, "image")
    (batch,) = arrays(dataset.map(transforms.TypeCast(sporax.int32), "label").batch(70))
    np.testing.assert_array_equal(batch["image"], [transforms.Compose(chain)(image) for image in images], strict=True)
    np.testing.assert_array_equal(batch["label"], np.arange(70, dtype=np.int32), strict=True)


def test_per_batch_map_gets_lists_and_the_batch_number():
    def tag(x, info):
        return x, [10 * info.get_epoch_num() + info.get_batch_num()] * len(x)

    dataset = numbers(3).batch(2, per_batch_map=tag, input_columns=["x"], output_columns=["x", "tag"])
    assert epochs(dataset.project("tag"), 2) == [[[0, 0], [1]], [[10, 10], [11]]]
    assert values(numbers(6).batch(lambda info: info.get_batch_num() + 1)) == [[0], [1, 2], [3, 4, 5]]


def test_padding_and_buckets():
    ragged = ds.GeneratorDataset([np.arange(1, n) for n in (2, 5, 3, 6)], "x", shuffle=False)
    assert values(ragged.padded_batch(2, pad_info={}))[0] == [[1, 0, 0, 0], [1, 2, 3, 4]]
    assert values(ragged.batch(2, pad_info={"x": ([2], -1)}))[0] == [[1, -1], [1, 2]]
    buckets = ragged.bucket_batch_by_length("x", [3], [2, 2])
    assert values(buckets) == [[[1, 0], [1, 2]], [[1, 2, 3, 4, 0], [1, 2, 3, 4, 5]]]


@pytest.mark.parametrize("wrap", [lambda d: d, lambda d: d.shuffle(7).map(lambda x: x)], ids=["source", "stream"])
@pytest.mark.parametrize("randomize", [True, False])
def test_the_parts_of_a_split_never_overlap_even_when_shuffled(wrap, randomize):
    train, test = wrap(numbers(20, shuffle=True)).split([0.75, 0.25], randomize)
    assert (len(train), len(test)) == (15, 5)
    for part in epochs(train, 2):
        assert sorted(part + values(test)) == list(range(20))


@given(st.integers(1, 30), st.integers(1, 7), st.booleans())
def test_shards_are_equally_long_and_cover_the_data_without_a_seed(count, shards, shuffle):
    parts = [epochs(numbers(count, shuffle=shuffle, num_shards=shards, shard_id=k), 2)[1] for k in range(shards)]
    assert {len(part) for part in parts} == {-(-count // shards)}
    assert set(itertools.chain(*parts)) == set(range(count))


class Backwards(ds.Sampler):
    def __iter__(self):
        return reversed(range(self.dataset_size))


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (ds.SequentialSampler(3, 2), [3, 4]),
        (ds.DistributedSampler(3, 2, shuffle=False), [2, 5, 1]),
        (ds.DistributedSampler(3, 0, shuffle=False, offset=1), [2, 5]),
        (ds.WeightedRandomSampler([0, 0, 1], 3), [2, 2, 2]),
        (ds.SubsetRandomSampler([4, 4]), [4, 4]),
        (ds.PKSampler(2, class_column="x", num_samples=4), [0, 0, 1, 1]),
        ([6, 1], [6, 1]),
        (Backwards(2), [6, 5]),
    ],
)
def test_samplers(sampler, expected):
    dataset = numbers(7, sampler=sampler)
    assert (values(dataset), len(dataset)) == (expected, len(expected))


def test_a_padded_concatenation_can_be_sharded():
    dataset = ds.PaddedDataset([{"x": np.array(-1)}]) + numbers(5)
    dataset.use_sampler(ds.DistributedSampler(2, 0, shuffle=False))
    assert (values(dataset), len(dataset)) == ([-1, 1, 3], 3)


def test_iterators_give_tensors_and_count_their_epochs():
    iterator = numbers(2).create_dict_iterator(num_epochs=1)
    assert [(type(row["x"]), row["x"].dtype) for row in iterator] == [(sporax.Tensor, sporax.int64)] * 2
    with pytest.raises(RuntimeError, match="num_epochs=1"):
        next(iterator)


def test_neither_a_reused_buffer_nor_a_map_in_place_changes_other_rows():
    def reuse():
        buffer = np.zeros(1)
        for buffer[0] in range(40):
            yield buffer

    assert values(ds.GeneratorDataset(reuse, "x").batch(40)) == [[[k] for k in range(40)]]
    in_place = ds.NumpySlicesDataset(np.ones((2, 1)), "x").map(lambda x: np.add(x, 1, out=x))
    assert epochs(in_place, 2) == [[[2], [2]]] * 2


def test_looking_at_a_generator_object_loses_no_row():
    dataset = ds.GeneratorDataset((k for k in range(3)), "x")
    assert (dataset.output_shapes(), len(dataset), values(dataset)) == ([[]], 3, [0, 1, 2])
    with pytest.raises(RuntimeError, match="used up"):
        values(dataset)


def test_endless_sources_can_be_cut_and_counted():
    assert len(ds.GeneratorDataset(itertools.count, "x").take(5)) == 5
    assert values(numbers(2).repeat().take(5)) == [0, 1, 0, 1, 0]


def test_dict_columns_batch_samplers_and_flat_map():
    (batch,) = arrays(ds.GeneratorDataset([{"k": 1, "s": "a"}, {"k": 2, "s": "bc"}], "x", shuffle=False).batch(2))
    assert {key: value.tolist() for key, value in batch["x"].items()} == {"k": [1, 2], "s": ["a", "bc"]}
    assert values(ds.GeneratorDataset([5, 6, 7], "x", batch_sampler=[[2, 0], [1]])) == [[7, 5], [6]]
    assert values(numbers(3).flat_map(lambda x: numbers(int(x) + 1))) == [0, 0, 1, 0, 1, 2]


def test_a_waited_callback_runs_between_training_steps():
    events = []

    class Steer(ds.WaitedDSCallback):
        def sync_step_begin(self, train_run_context, ds_run_context):
            events.append(f"data {ds_run_context.cur_step_num} after {train_run_context}")

    callback = Steer()
    for (x,) in numbers(3).map(lambda x: x, callbacks=callback).create_tuple_iterator(output_numpy=True):
        callback.step_end(f"step {x + 1}")
    assert events == ["data 2 after step 1", "data 3 after step 2"]


def test_sync_update_reaches_the_very_next_batch():
    offsets = [0]
    dataset = numbers(40).sync_wait("tune", callback=offsets.append).map(lambda x: x + offsets[-1]).batch(2)
    for step, (batch,) in enumerate(dataset.create_tuple_iterator(output_numpy=True)):
        assert batch.tolist() == [102 * step, 102 * step + 1]
        dataset.sync_update("tune", data=100 * (step + 1))


def test_a_sampler_cannot_reach_outside_the_data():
    with pytest.raises(RuntimeError, match=r"3 samples.*-1"):
        values(numbers(3, sampler={-1}))


def test_sync_wait_holds_rows_back_until_another_thread_releases_them():
    offsets = [0]
    dataset = numbers(6).sync_wait("tune", 2, offsets.append).map(lambda x: x + offsets[-1]).batch(2)
    iterator = dataset.create_tuple_iterator(output_numpy=True)
    assert [next(iterator)[0].tolist() for _ in range(2)] == [[0, 1], [2, 3]]
    threading.Timer(0.05, dataset.sync_update, ["tune", 1, 100]).start()
    assert next(iterator)[0].tolist() == [104, 105]


def test_sync_wait_refuses_what_would_defeat_it():
    with pytest.raises(RuntimeError, match="shuffle cannot follow"):
        numbers(3).sync_wait("tune").shuffle(2)
    with pytest.raises(RuntimeError, match="new name"):
        numbers(3).sync_wait("tune").sync_wait("tune")


@pytest.mark.parametrize("collect", [lambda x, info: ({"rows": x},), lambda x, info: ([{"rows": row} for row in x],)])
def test_a_list_inside_a_dict_from_per_batch_map_stays_a_list(collect):
    dataset = numbers(2).batch(2, per_batch_map=collect)
    assert arrays(dataset) == [{"x": {"rows": [0, 1]}}]
    assert [type(each) for each in next(iter(dataset))[0]["rows"]] == [sporax.Tensor] * 2


def test_a_map_gets_the_python_objects_of_a_dict_and_batch_stacks_them():
    dataset = ds.GeneratorDataset([{"ids": [1, 2], "name": "a"}] * 2, "x")
    dataset = dataset.map(lambda x: {"ids": x["ids"] + [9], "name": x["name"].upper()})
    assert arrays(dataset)[0]["x"] == {"ids": [1, 2, 9], "name": "A"}
    assert arrays(dataset.batch(2))[0]["x"]["ids"].tolist() == [[1, 2, 9]] * 2


def test_a_sampler_may_give_a_users_source_many_indices_at_once():
    class Pairs(ds.Sampler):
        def __iter__(self):
            return iter([[2, 0], [1, 1]])

    class Sums:
        def __len__(self):
            return 2

        def __getitem__(self, indices):
            return ((indices * 10).sum(),)

    data = ds.GeneratorDataset(Sums(), ["sum"], sampler=Pairs())
    assert [int(x) for (x,) in data] == [20, 20]
