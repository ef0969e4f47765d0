"""Boxes and regions. Numbers without a formula beside them were recorded from MindSpore 2.10."""

import numpy as np
import pytest
from operator_table import Case, Random, table
from sporax.ops.operations._inner_ops import PsROIPooling

from sporax import Tensor, ops

f32 = np.float32
ABOUT_BOXES = "boxes are data, and get no gradient"
AS_ABOVE = "the first row checks the same gradient, which is slow to compile"
ANCHORS, TRUTHS = f32([[0, 0, 4, 4], [1, 1, 2, 7], [9, 9, 9, 9]]), f32([[2, 2, 6, 6], [0, 0, 1, 1]])
CODING = (0.1, 0.0, 0.0, 0.2), (0.5, 1.0, 2.0, 1.0)
# The best box drops the second, which therefore does not drop the third.
CHAIN = f32([[4, 0, 14, 1, 0.8], [8, 0, 18, 1, 0.7], [0, 0, 10, 1, 0.9]])
ROIS = f32([[0, 1, 1, 6, 5], [0, -3, 2, 14, 2.5]])


def squares(*shape):
    return np.arange(np.prod(shape), dtype=f32).reshape(shape) ** 2


def aligned(name, options, rois, expected, **reasons):
    return Case(
        name,
        lambda x: ops.ROIAlign(2, 2, 0.5, *options)(x, Tensor(rois)),
        [squares(1, 1, 4, 5)],
        f32(expected).reshape(-1, 1, 2, 2),
        **reasons,
    )


def cropped(method, size, expected):
    def crop(x):
        return ops.crop_and_resize(x, Tensor([[0.1, 0.2, 0.8, 1.2]]), Tensor([0]), size, method, -1.0)

    return Case(
        f"crop-{method}-{size[0]}",
        crop,
        [squares(1, 3, 4, 1)],
        f32(expected).reshape(1, *size, 1),
        no_gradient="the result is always float32",
    )


CASES = [
    Case(
        "iou",
        [ops.IOU(), ops.iou],
        [ANCHORS, TRUTHS],
        f32([[9 / 41, 5 / 34, 0], [4 / 25, 1 / 17, 0]]),
        no_gradient=ABOUT_BOXES,
    ),
    Case("iof", ops.IOU("iof"), [ANCHORS, TRUTHS[:1]], f32([[9 / 25, 5 / 25, 0]]), no_gradient=ABOUT_BOXES),
    Case(
        "nms",
        ops.NMSWithMask(0.3),
        [CHAIN],
        (CHAIN[[2, 0, 1]], np.int32([0, 1, 2]), np.array([True, False, True])),
        no_gradient=ABOUT_BOXES,
    ),
    Case(
        "check-valid",
        [ops.CheckValid(), ops.check_valid],
        [f32([[0, 0, 9, 19], [0, 0, 19, 9], [-1, 0, 2, 2], [0, 0, 20, 9]]), f32([5, 10, 2])],
        np.array([False, True, False, False]),
    ),
    Case(
        "encode",
        [ops.BoundingBoxEncode(*CODING), lambda a, b: ops.bounding_box_encode(a, b, *CODING)],
        [f32([[0, 1, 4, 7]]), f32([[1, 2, 9, 5]])],
        f32([[1, -0.07143, 0.29389, -0.75962]]),
        no_gradient=ABOUT_BOXES,
    ),
    Case(
        "decode",
        [ops.BoundingBoxDecode((10, 20), *CODING), lambda a, b: ops.bounding_box_decode(a, b, (10, 20), *CODING)],
        [f32([[0, 1, 4, 7], [2, 2, 5, 5]]), f32([[0.5, 0.2, 0.1, -0.3], [1, 1, 9, 9]])],
        f32([[1.19649, 2.73307, 6.30351, 8.06693], [0, 0, 20, 10]]),
        no_gradient=ABOUT_BOXES,
    ),
    aligned("roi-align", (2, 1), ROIS, [55, 77.875, 178.4375, 220.0625, 52.00781, 51.28125, 83.64844, 72.84375]),
    aligned(
        "roi-align-old-ends",
        (2, 0),
        ROIS,
        [44.0625, 60.875, 130.3125, 159.625, 55.82812, 53.04688, 97.54688, 81.32812],
        no_gradient=AS_ABOVE,
    ),
    aligned("roi-align-adaptive", (0, 1), ROIS[:1], [50.1875, 73.0625, 178.3125, 219.9375], no_gradient=AS_ABOVE),
    Case(
        "position-sensitive",
        lambda x: PsROIPooling(2, 2, 1, 1.0, 1, 2)(x, Tensor([[1.0, 0, 0, 3, 1]])),
        [Random((2, 4, 2, 4))],
        lambda x: (
            f32([x[1, 2 * i + j, i, 2 * j : 2 * j + 2].mean() for i, j in np.ndindex(2, 2)]).reshape(1, 1, 2, 2),
            np.int32([[[[0, 1], [2, 3]]]]),
        ),
    ),
    cropped("bilinear", (2, 3), [4.76, 11.06, -1, 53.08, 76.18, -1]),
    cropped("bilinear", (1, 1), [34.02]),
    cropped("nearest", (2, 3), [1, 4, -1, 81, 100, -1]),
    cropped("bilinear_v2", (2, 3), [5, 12, 19, 57, 84, 103]),
]

test_operators = table(CASES)


def test_a_crop_of_the_whole_image_passes_values_and_gradients_through():
    def crop(x):
        return ops.CropAndResize()(x, Tensor([[0.0, 0.0, 1.0, 1.0]]), Tensor([0]), (7, 4))

    image = squares(1, 7, 4, 2)
    gradient = ops.grad(lambda x: (crop(x) ** 2).sum() / 2)(Tensor(image))
    np.testing.assert_allclose(gradient.asnumpy(), image, atol=1e-2)


def test_bad_boxes_are_refused():
    with pytest.raises(ValueError, match=r"NMSWithMask needs 'bboxes' of shape \(boxes, 5\)"):
        ops.NMSWithMask()(Tensor(ANCHORS))
    with pytest.raises(TypeError, match="IOU"):
        ops.iou(Tensor(ANCHORS).int(), Tensor(TRUTHS))
    with pytest.raises(ValueError, match="BoundingBoxEncode"):
        ops.bounding_box_encode(Tensor(ANCHORS), Tensor(TRUTHS))
    with pytest.raises(RuntimeError, match="ROIAlign"):
        ops.ROIAlign(2, 2, 1.0)(ops.ones((1, 1, 4, 4)), Tensor(ROIS + 1))
