"""Blocks in which small tensors go the ways that large ones do."""

import contextlib
from unittest import mock

from sporax._src.backend import eager
from sporax._src.compiler.eager import deferring, sequences
from sporax._src.compiler.run.ledger import Ledger


def on_xla():
    """Each operator runs at once, as an executable of its own."""
    return mock.patch.object(eager, "on_arrays", return_value=None)


@contextlib.contextmanager
def deferred(compiled=False):
    """Every operator is deferred. A sequence is compiled at its first run, or never."""
    with (
        mock.patch.object(deferring, "NUMPY_LIMIT", -1),
        mock.patch.object(deferring, "_RESTS_PER_OPERATOR", 0),
        mock.patch.object(deferring._thread, "rest", 0),
        mock.patch.object(sequences, "_known", sequences._Known()),
        mock.patch.object(Ledger, "pays", return_value=compiled),
    ):
        yield
        deferring.flush()
