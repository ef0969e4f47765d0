import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from dataset.samples import arrays, encoded, idx, noise, numbers, rows, values
from hypothesis import given
from hypothesis import strategies as st

import sporax.dataset as ds
from sporax._src.dataset.records.codec import pack_integers, unpack_integers
from sporax.dataset import vision
from sporax.mindrecord import Cifar10ToMR, Cifar100ToMR, FileReader, FileWriter, MnistToMR

# `sample` was written by MindSpore 2.10. `ours` was written by `write_ours` and read back correctly by MindSpore 2.10.
FILES = Path(__file__).with_name("files")
SAMPLE = json.loads((FILES / "sample.json").read_text(encoding="utf-8"))
SAMPLE_ROWS = [{**row, "blob": bytes.fromhex(row["blob"])} for row in SAMPLE["rows"]]


def write(path, schema, *calls, shards=1, **options):
    writer = FileWriter(path, shards, **options)
    writer.set_header_size(1 << 14)
    writer.set_page_size(1 << 15)
    writer.add_schema(schema)
    for call in calls:
        writer.write_raw_data(call)
    writer.commit()
    return path


def write_ours(folder):
    return write(folder / "ours.mindrecord", SAMPLE["schema"], SAMPLE_ROWS)


def plain(row):
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in row.items()}


@pytest.mark.parametrize("name", ["sample.mindrecord", "ours.mindrecord"])
def test_every_type_of_field_is_read(name):
    assert [plain(row) for row in FileReader(FILES / name).get_next()] == SAMPLE_ROWS
    first = arrays(ds.MindDataset(dataset_file=str(FILES / name), shuffle=False))[0]
    assert list(first) == sorted(SAMPLE["schema"])
    assert first["blob"].tobytes() == b"\0\xff\0"
    assert [first[name].dtype for name in ("id", "small", "score", "weight")] == ["i4", "i4", "f4", "f8"]


def test_we_still_write_what_mindspore_was_seen_to_read(tmp_path):
    def index(folder):
        with closing(sqlite3.connect(f"file:{folder / 'ours.mindrecord.db'}?mode=ro", uri=True)) as connection:
            return list(connection.iterdump())

    assert write_ours(tmp_path).read_bytes() == (FILES / "ours.mindrecord").read_bytes()
    assert index(tmp_path) == index(FILES)


@given(st.lists(st.integers(0, 63).flatmap(lambda bits: st.integers(-(2**bits), 2**bits - 1))))
def test_integers_survive_packing(integers):
    assert unpack_integers(pack_integers(np.array(integers, np.int64))).tolist() == integers


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 20_000), st.integers(0, 20_000)), max_size=6), max_size=3),
    st.integers(1, 3),
)
def test_rows_survive_any_division_into_pages_and_files(tmp_path_factory, calls, shards):
    calls = [[{"blob": b"b" * blob, "text": "t" * text} for blob, text in call] for call in calls]
    path = tmp_path_factory.mktemp("records") / "a"
    write(path, {"blob": {"type": "bytes"}, "text": {"type": "string"}}, *calls, shards=shards)
    found = FileReader(path if shards == 1 else f"{path}0").get_next()
    assert sorted(map(str, found)) == sorted(str(row) for call in calls for row in call)


def ids(count):
    return [{"id": k} for k in range(count)]


ID = {"id": {"type": "int32"}}


def test_one_name_reads_the_whole_set_and_a_list_only_those_files(tmp_path):
    write(tmp_path / "a", ID, ids(5), shards=2)
    assert values(ds.MindDataset(tmp_path / "a1", shuffle=False)) == [0, 1, 2, 3, 4]
    assert values(ds.MindDataset([tmp_path / "a1"], shuffle=False)) == [3, 4]
    assert sorted(values(ds.MindDataset(tmp_path / "a0", shuffle=ds.Shuffle.INFILE))[:3]) == [0, 1, 2]
    options = {"shuffle": False, "num_shards": 2, "shard_id": 1, "padded_sample": {"id": -1}, "num_padded": 1}
    assert values(ds.MindDataset(tmp_path / "a0", **options)) == [1, 3, -1]


def test_old_files_are_kept_until_a_commit_that_may_replace_them(tmp_path):
    path = write(tmp_path / "a", ID, ids(2))
    with pytest.raises(RuntimeError, match="overwrite=True"):
        write(path, ID, ids(1))
    abandoned = FileWriter(path, overwrite=True)
    abandoned.add_schema(ID)
    abandoned.write_raw_data(ids(1))
    del abandoned
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a", "a.db"]
    appender = FileWriter.open_for_append(path)
    appender.write_raw_data(ids(1))
    appender.commit()
    assert values(ds.MindDataset(path, shuffle=False)) == [0, 1, 0]


@pytest.mark.parametrize(
    ("field", "row"),
    [
        ({"type": "int32"}, {}),
        ({"type": "int32"}, {"x": 2**31}),
        ({"type": "int32"}, {"x": 1.5}),
        ({"type": "bytes"}, {"x": "text"}),
        ({"type": "int32", "shape": [-1]}, {"x": np.array([2**40])}),
        ({"type": "float32", "shape": [2, 2]}, {"x": np.ones(3)}),
    ],
)
def test_a_row_that_does_not_fit_is_refused_and_not_dropped(tmp_path, field, row):
    with pytest.raises(ValueError, match=r"row 0.*'x'"):
        write(tmp_path / "a", {"x": field}, [row])


def test_images_in_records_decode_or_name_their_row(tmp_path):
    image = noise(4, 5, 3)
    path = write(tmp_path / "a", {"image": {"type": "bytes"}}, [{"image": encoded(image)}, {"image": b"junk"}])
    decoded = ds.MindDataset(path, shuffle=False).map(vision.Decode())
    assert values(decoded.take(1)) == [image.tolist()]
    with pytest.raises(RuntimeError, match=re.escape(f"row 1 of {path}")):
        values(decoded)


def test_a_dataset_can_be_saved(tmp_path):
    dataset = numbers(3).map(lambda x: (x, np.full((x + 1, 2), 9, np.uint8), f"#{x}"), "x", ["a", "b", "c"])
    dataset.save(tmp_path / "a")
    assert rows(ds.MindDataset(tmp_path / "a", shuffle=False)) == rows(dataset)


def test_a_bytes_field_is_uint8_wherever_a_string_fails(tmp_path):
    mask = np.array([[1, 2, 3], [4, 0, 0]], np.uint8)
    path = write(tmp_path / "a", {"mask": {"type": "bytes"}}, [{"mask": mask.tobytes()}])
    for read in (lambda m: m.copy().reshape(2, 3), lambda m: np.reshape(m.astype(np.float32), (-1, 3))):
        ((found,),) = ds.MindDataset(path).map(read, "mask").create_tuple_iterator(output_numpy=True)
        np.testing.assert_array_equal(found, mask)
    ((found,),) = ds.MindDataset(path).map(lambda m: m.reshape(1, 1), "mask").create_tuple_iterator(output_numpy=True)
    assert found.dtype == "S6"


@pytest.mark.parametrize(
    ("converter", "stems", "labels"),
    [
        (Cifar10ToMR, ("data_batch_1", "test_batch"), {"label": 7}),
        (Cifar100ToMR, ("train", "test"), {"coarse_label": 19, "fine_label": 99}),
    ],
)
def test_cifar_is_converted(tmp_path, converter, stems, labels):
    red = bytes([*labels.values()] + [200] * 1024 + [0] * 2048)
    for stem, count in zip(stems, (3, 1), strict=True):
        (tmp_path / f"{stem}.bin").write_bytes(red * count)
    converter(tmp_path, tmp_path / "out").transform(list(labels))
    for name, count in ("out", 3), ("out_test", 1):
        found = arrays(ds.MindDataset(tmp_path / name, shuffle=False).map(vision.Decode(), "data"))
        np.testing.assert_allclose([row.pop("data") for row in found], np.tile([200, 0, 0], (count, 32, 32, 1)), atol=2)
        assert [plain(row) for row in found] == [labels | {"id": n} for n in range(count)]


def test_mnist_is_converted(tmp_path):
    for part, labels in ("train", [7, 8, 9]), ("t10k", [1, 2]):
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(idx(np.full((len(labels), 28, 28), 90, np.uint8)))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx(np.uint8(labels)))
    MnistToMR(tmp_path, tmp_path / "out", partition_number=2).transform()
    for name, labels in ("out_train.mindrecord0", [7, 8, 9]), ("out_test.mindrecord0", [1, 2]):
        found = arrays(ds.MindDataset(tmp_path / name).map(vision.Decode(), "data"))
        assert sorted(row["label"] for row in found) == labels and all((row["data"] == 90).all() for row in found)


def test_a_writer_opened_early_refuses_the_rows_of_another_process(tmp_path, monkeypatch):
    writer = FileWriter(tmp_path / "rows")
    writer.add_schema({"label": {"type": "int32"}})
    writer.open_and_set_header()
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="forked"):
        patch.setattr("os.getpid", lambda: -1)
        writer.write_raw_data([{"label": 1}], parallel_writer=True)
    writer.write_raw_data([{"label": 2}])
    writer.commit()
    assert [row["label"] for row in FileReader(tmp_path / "rows").get_next()] == [2]
