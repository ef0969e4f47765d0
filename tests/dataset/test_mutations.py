"""A damaged file gives data or an error that names it. Where the format can tell, it never gives wrong data."""

import contextlib
import gzip
import json
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from dataset.samples import encoded, idx, noise, rows, tfrecord
from hypothesis import given, settings
from hypothesis import strategies as st

import sporax.dataset as ds
from sporax.dataset import text, vision


@dataclass
class Format:
    name: str
    content: bytes
    read: Callable
    has_checksums: bool = False
    shows_a_cut: bool = True


def mnist(path):
    path.with_name("train-labels-idx1-ubyte").write_bytes(idx(np.uint8([1, 2])))
    return rows(ds.MnistDataset(path.parent, shuffle=False))


def cifar(path):
    return rows(ds.Cifar10Dataset(path.parent, shuffle=False))


def reading(source, **options):
    return lambda path: rows(source(path, shuffle=False, **options))


def crop_and_decode(path):
    path.parent.joinpath("class").mkdir(exist_ok=True)
    path.replace(path.parent / "class" / path.name)
    ds.config.set_seed(0)
    return rows(ds.ImageFolderDataset(path.parent).map(vision.RandomCropDecodeResize(4)))


RECORDS = tfrecord([{"a": [1, 300], "b": [b"xy"], "c": [0.5]}] * 2)
BATCH = {b"data": np.zeros((1, 3072), np.uint8), b"labels": [3]}
MANIFEST = {"source": __file__, "usage": "train", "annotation": [{"name": "a"}]}
SCHEMA = {"columns": {"a": {"type": "int32", "shape": [2]}}, "numRows": 2}
MINDRECORD = Path(__file__).with_name("files").joinpath("sample.mindrecord").read_bytes()
FORMATS = {
    "idx": Format("train-images-idx3-ubyte", idx(noise(2, 3, 3)), mnist),
    "idx.gz": Format("train-images-idx3-ubyte.gz", gzip.compress(idx(noise(2, 3, 3)), mtime=0), mnist, True),
    "cifar": Format("test_batch.bin", b"\x03" + bytes(3072), cifar),
    "pickle 2": Format("test_batch", pickle.dumps(BATCH, 2), cifar),
    "pickle 5": Format("test_batch", pickle.dumps(BATCH, 5), cifar),
    "tfrecord": Format("a.tfrecord", RECORDS, reading(ds.TFRecordDataset), True, False),
    "tfrecord.gz": Format("a.tfrecord", gzip.compress(RECORDS, mtime=0), reading(ds.TFRecordDataset), True),
    "tfrecord.z": Format("a.tfrecord", zlib.compress(RECORDS), reading(ds.TFRecordDataset), True),
    "mindrecord": Format("a.mindrecord", MINDRECORD, reading(ds.MindDataset)),
    "csv": Format("a.csv", b'a,b\n1,"x,y"\n2,z\n', reading(ds.CSVDataset, column_defaults=[0, ""]), shows_a_cut=False),
    "text": Format("a.txt", "é\nb\n".encode("utf-16"), reading(ds.TextFileDataset), shows_a_cut=False),
    "vocab": Format("a.txt", "é\nb\n".encode(), lambda path: text.Vocab.from_file(path).vocab(), shows_a_cut=False),
    "manifest": Format("a.manifest", json.dumps(MANIFEST).encode(), lambda path: len(ds.ManifestDataset(path))),
    "schema": Format("a.json", json.dumps(SCHEMA).encode(), lambda path: ds.Schema(path).to_json()),
    "jpeg": Format("a.jpg", encoded(noise(40, 24, 3), "JPEG"), crop_and_decode, shows_a_cut=False),
}


def places(content):
    """Where the bytes that matter are: not in long runs of padding."""
    busy = np.convolve(np.frombuffer(content, np.uint8) > 0, np.ones(9), "same")
    return st.sampled_from(np.flatnonzero(busy).tolist())


@st.composite
def mutations(draw, content):
    mutated = bytearray(content)
    for place in draw(st.lists(places(content), min_size=1, max_size=3)):
        patch = draw(st.binary(min_size=1, max_size=2) | st.sampled_from([b"\xff" * 8, b"9", b"-", b"0", b'"', b"\n"]))
        mutated[place : place + draw(st.sampled_from([len(patch), len(patch), 0, len(patch) + 1]))] = patch
    return bytes(mutated)


def read(format, folder, content):
    path = folder / format.name
    path.write_bytes(content)
    try:
        return format.read(path)
    except RuntimeError as error:
        assert format.name in str(error)
        raise


@pytest.fixture(scope="module", params=FORMATS)
def case(request, tmp_path_factory):
    return FORMATS[request.param], tmp_path_factory.mktemp("mutations")


@settings(max_examples=60)
@given(data=st.data())
def test_a_mutated_file_is_read_or_named(case, data):
    format, folder = case
    expected = read(format, folder, format.content)
    with contextlib.suppress(RuntimeError):
        found = read(format, folder, data.draw(mutations(format.content)))
        assert found == expected or not format.has_checksums


@given(data=st.data())
def test_a_cut_file_is_refused_where_its_format_shows_it(case, data):
    format, folder = case
    with pytest.raises(RuntimeError) if format.shows_a_cut else contextlib.suppress(RuntimeError):
        read(format, folder, format.content[: data.draw(places(format.content))])
