"""The progress bar of a Model, on a terminal or in a notebook."""

from __future__ import annotations

import contextlib
import html
import logging
import os
import sys
import time
from collections.abc import Iterator
from typing import Any, Self

from sporax._src.core import tree
from sporax._src.core.notebook import in_notebook
from sporax._src.train.callbacks.base import Callback, CallbackParams, RunContext, mean_loss

_SECONDS_BETWEEN_DRAWS = 0.2
_COUNTS = "{n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"


def progress_bars() -> list[Callback]:
    """Return the bar for whoever is watching, or none."""
    if os.environ.get("SPORAX_PROGRESS") == "off":
        return []
    return [NotebookBar()] if in_notebook() else [TerminalBar()] if getattr(sys.stderr, "isatty", bool)() else []


class _Meter:
    """Counts the samples of an epoch, and says now and then how it goes."""

    def __init__(self) -> None:
        self._drawn_at, self._samples = time.monotonic(), 0

    def count(self, params: CallbackParams) -> bool:
        """Count a step, and tell whether it is time to draw."""
        self._samples += next((x.shape[0] for x in tree.tensors(params.train_dataset_element) if x.shape), 1)
        return time.monotonic() - self._drawn_at >= _SECONDS_BETWEEN_DRAWS

    def reading(self, params: CallbackParams) -> str:
        """Return the loss, and the speed since the last reading. It waits for the step, so not each one has it."""
        loss, now = mean_loss(params.net_outputs), time.monotonic()
        speed = f"{self._samples / max(now - self._drawn_at, 1e-6):,.0f} samples/s"
        self._drawn_at, self._samples = now, 0
        return speed if loss is None else f"loss {loss:.4f}, {speed}"


class NotebookBar(Callback):
    """Keeps one output of the cell up to date, apart from whatever is printed. It needs no widgets."""

    def __init__(self) -> None:
        self._output: Any = None
        self._meter, self._reading = _Meter(), ""

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        self._began_at, self._steps = time.monotonic(), 0
        if self._output is None:
            self._output = sys.modules["IPython.display"].DisplayHandle()
            self._output.display(self._forms(run_context.original_args()), raw=True)

    def on_train_step_end(self, run_context: RunContext) -> None:
        params = run_context.original_args()
        self._steps += 1
        if self._meter.count(params) or (self._steps, params.cur_epoch_num) == (params.batch_num, params.epoch_num):
            self._reading = self._meter.reading(params)
            self._output.update(self._forms(params), raw=True)

    def _forms(self, params: CallbackParams) -> dict[str, str]:
        from tqdm import tqdm

        text = tqdm.format_meter(
            self._steps,
            params.batch_num,
            time.monotonic() - self._began_at,
            prefix=f"epoch {params.cur_epoch_num}/{params.epoch_num}",
            postfix=self._reading,
            bar_format=f"{{desc}}, step {_COUNTS}",
        )
        bar = f'<progress value="{self._steps}" max="{params.batch_num}"></progress>'
        return {"text/plain": text, "text/html": f"{bar} {html.escape(text)}"}


class _AboveBar:
    """A terminal's stream that takes the bar away before anything else is written."""

    def __init__(self, stream: Any, bar: TerminalBar) -> None:
        self._stream, self._bar = stream, bar

    def write(self, text: str) -> int:
        with self._bar.hidden(text):
            written = self._stream.write(text)
            self._stream.flush()
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class TerminalBar(Callback):
    """Shows the steps of the present epoch, the loss and the samples a second, below whatever else is printed."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._amid_line = False
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Self:
        self._terminal = sys.stderr
        loggers = [logging.root, *logging.root.manager.loggerDict.values()]
        handlers = {handler for logger in loggers for handler in getattr(logger, "handlers", ())}
        for owner, name in [(sys, "stdout"), (sys, "stderr"), *[(handler, "stream") for handler in handlers]]:
            stream = vars(owner).get(name)
            if getattr(stream, "isatty", bool)():
                self._undo.callback(setattr, owner, name, stream)
                setattr(owner, name, _AboveBar(stream, self))
        return self

    def __exit__(self, *error: object) -> None:
        self._close()
        self._undo.close()

    @contextlib.contextmanager
    def hidden(self, text: str) -> Iterator[None]:
        """Make room for `text`. The bar comes back once the line is complete."""
        if self._bar is not None and not self._amid_line:
            self._bar.clear()
        yield
        self._amid_line = not text.endswith("\n") if text else self._amid_line
        if self._bar is not None and not self._amid_line:
            self._bar.refresh()

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        from tqdm import tqdm

        params = run_context.original_args()
        self._bar = tqdm(
            desc=f"epoch {params.cur_epoch_num}",
            total=params.batch_num,
            file=self._terminal,
            leave=False,
            dynamic_ncols=True,
            bar_format="{desc} {percentage:3.0f}%|{bar}| " + _COUNTS,
        )
        self._meter = _Meter()

    def on_train_step_end(self, run_context: RunContext) -> None:
        params = run_context.original_args()
        self._bar.n += 1
        if self._meter.count(params) and not self._amid_line:
            self._bar.set_postfix_str(self._meter.reading(params))

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        self._close()

    def _close(self) -> None:
        bar, self._bar = self._bar, None
        if bar is not None:
            bar.disable = self._amid_line  # clearing it would erase the user's unfinished line
            bar.close()
