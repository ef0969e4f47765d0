"""Run by `test_old_world.py` in processes of their own. The expected values are those of NumPy 1.23 and Pillow 9."""

import collections
import json
import os
import pickle
import sys
from collections import Iterable  # noqa: UP035

import cv2
import numpy as np
import scipy.sparse
from nibabel.dataobj_images import DataobjImage
from numpy.lib.function_base import average
from PIL import Image, ImageDraw, ImageFont


def refuses(kind, function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except kind:
        return True
    return False


def check():
    one, six = np.array([[2.5]], np.float32), np.arange(6, dtype=np.uint8).reshape(2, 3)
    assert (float(one), int(one), complex(one), "%.1f" % one) == (2.5, 2, 2.5, "2.5")  # noqa: UP031
    assert one and not one * 0 and not six[:0] and refuses(ValueError, bool, six)
    assert float(np.mat([[3]])) == 3 and refuses(TypeError, float, six) and refuses(TypeError, int, six[:0])
    row = np.zeros(2)
    row[0] = one[0]
    assert row.tolist() == [2.5, 0]
    assert refuses(TypeError, setattr, np.ndarray, "other", 1)

    assert np.array([1, 2], copy=False).tolist() == [1, 2] and np.array(six, copy=False) is six
    assert np.array(six, copy=np._CopyMode.IF_NEEDED) is six
    assert np.array(six) is not six and pickle.loads(pickle.dumps(np.array)) is np.array
    assert np.array([[1], [2, 3]]).tolist() == [[1], [2, 3]]
    assert refuses(ValueError, np.array, [[1], [2, 3]], np.float32)
    assert type(np.meshgrid([0, 1], [2])) is list
    assert np.reshape(six, newshape=(3, 2)).shape == np.reshape(six, (3, 2)).shape == (3, 2)
    assert np.fromstring(six.tostring(), np.uint8).tolist() == [0, 1, 2, 3, 4, 5]
    assert np.fromstring("ab", np.uint8).tolist() == [97, 98] and np.fromstring("1 2", sep=" ").tolist() == [1, 2]
    assert np.in1d(six, [1, 4]).tolist() == [False, True, False, False, True, False]
    assert (np.asscalar(one), six.ptp(), np.math.factorial(3), average([1, 3])) == (2.5, 5, 6, 2)
    assert np.asfarray(six).dtype == np.float and six.dtype in np.sctypes["uint"]
    for arguments in (4, 9), ((0, 1), 8), (0, 2, 7):
        six.itemset(*arguments)
    assert six.tolist() == [[0, 8, 7], [3, 9, 5]]
    assert str([one.mean()]) == json.dumps([one.mean() / 1]) == "[2.5]" and refuses(TypeError, json.dumps, one)
    assert json.dumps({"loss": round(np.float32(0.69253), 4)}, indent=0) == '{\n"loss": 0.6925\n}'
    assert json.loads("[1.5]", encoding="utf-8", parse_float=str) == ["1.5"]

    with scipy.errstate(divide="ignore"):
        assert scipy.isinf(1 / scipy.sqrt(0)) and scipy.sqrt(-1) == 1j and scipy.linalg is not np.linalg
    assert scipy.sparse.csr_matrix(six).A.tolist() == six.tolist()

    picture, font = Image.new("L", (4, 4)).resize((2, 2), Image.ANTIALIAS), ImageFont.load_default()
    assert ImageDraw.Draw(picture).textsize("ab", font) == font.getsize("ab") > font.getsize("a")
    picture.putpalette(six)
    assert picture.getpalette()[:6] == six.ravel().tolist()
    png = cv2.imencode(".png", six)[1].tobytes()
    assert (cv2.imdecode(np.array([png]), cv2.IMREAD_GRAYSCALE) == six).all()
    assert cv2.line(np.zeros((1, 3)), (np.float32(2.5), 0), (1.9, 0.0), (0.5,)).tolist() == [[0, 0.5, 0.5]]
    assert DataobjImage().get_data().tolist() == [1, 2]
    assert isinstance([], Iterable) and isinstance({}, collections.Mapping)
    assert [os.environ[name] for name in ("DEVICE_ID", "RANK_ID", "RANK_SIZE")] == ["0", "0", "1"]
    return os.getpid()


class Rows:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return (check(),)


check()
if sys.argv[1:] == ["child"]:
    assert "sporax" not in sys.modules
else:
    import subprocess

    import mindspore as ms

    subprocess.run([sys.executable, __file__, "child"], check=True)
    data = ms.dataset.GeneratorDataset(Rows(), ["pid"], num_parallel_workers=2)
    assert os.getpid() not in [int(pid) for (pid,) in data.create_tuple_iterator(output_numpy=True)]
    assert refuses((ValueError, TypeError), ms.Tensor, [[1], [2, 3]])

    @ms.jit
    def scaled(x):
        return x * ms.Tensor(np.reshape(np.array([1, 2], np.float32, copy=False), 2)) * float(np.array([3]))

    assert scaled(ms.Tensor(1.0)).tolist() == [3, 6]
print("done")
