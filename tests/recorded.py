"""Results recorded from other frameworks, for the inputs that the tests draw. Each entry names its source."""

import functools
import json
from pathlib import Path

import numpy as np
from operator_table import Case


@functools.cache
def _entries():
    return json.loads(Path(__file__).with_name("recorded.json").read_text())


def recorded_entry(name):
    return _entries()[name]


def recorded_arrays(name):
    return tuple(np.array(values, dtype).reshape(shape) for dtype, shape, values in recorded_entry(name)["arrays"])


def recorded(name, forms, inputs, tolerance=2e-5, **options):
    """Return a row of an operator table that expects the recording of its name."""
    return Case(name, forms, inputs, lambda *_: recorded_arrays(name), tolerance, **options)
