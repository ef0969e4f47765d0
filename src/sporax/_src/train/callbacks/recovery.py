"""Callbacks for runs that get interrupted."""

from __future__ import annotations

import json
import signal
import threading
from pathlib import Path
from typing import Any

from sporax._src.core.checks import is_int, name_of, require_type
from sporax._src.core.typing import PathLike
from sporax._src.formats.files import as_path
from sporax._src.train.callbacks.base import Callback, LambdaCallback, RunContext
from sporax._src.train.callbacks.steering import Plateau
from sporax._src.train.checkpoints.matching import load_param_into_net
from sporax._src.train.checkpoints.snapshot import Snapshot
from sporax._src.train.checkpoints.store import load_checkpoint, save_checkpoint, take_snapshot, write_snapshot
from sporax._src.train.export.exporting import export

__all__ = ["BackupAndRestore", "OnRequestExit"]

_EPOCHS_DONE, _STEPS_DONE = "backup.epochs_done", "backup.steps_done"


def _plateaus(params: Any) -> dict[str, Plateau]:
    """Return the callbacks that watch a score, by the prefix of their entries in a backup."""
    found = [x for x in params.get("list_callback", ()) if isinstance(x, Plateau)]
    return {f"backup.{name_of(x)}{place}.": x for place, x in enumerate(found)}


def _backup(params: Any) -> Snapshot:
    progress = {_EPOCHS_DONE: params.cur_epoch_num, _STEPS_DONE: params.cur_step_num}
    for prefix, callback in _plateaus(params).items():
        progress |= {prefix + name: x for name, x in callback.__progress__().items()}
    return take_snapshot(params.train_network, progress)


class BackupAndRestore(Callback):
    """Back up after every `save_freq`-th epoch. A run that finds the backup goes on from the epoch after it."""

    def __init__(self, backup_dir: PathLike, save_freq: int | str = "epoch", delete_checkpoint: bool = True) -> None:
        if save_freq != "epoch" and not (is_int(save_freq) and int(save_freq) > 0):
            raise ValueError(f"BackupAndRestore needs 'save_freq' to be 'epoch' or positive, but got {save_freq!r}.")
        self.backup_file = as_path(self, "backup_dir", backup_dir) / "backup.ckpt"
        self.save_freq = 1 if save_freq == "epoch" else int(save_freq)
        self.delete_checkpoint = require_type(self, "delete_checkpoint", delete_checkpoint, bool)
        self.__restored: dict[str, Any] = {}
        self.__written: Snapshot | None = None

    def on_train_begin(self, run_context: RunContext) -> None:
        if self.backup_file.exists():
            params, saved = run_context.original_args(), load_checkpoint(self.backup_file)
            load_param_into_net(params.train_network, saved)
            if (epochs := int(saved.get(_EPOCHS_DONE, 0))) > params.cur_epoch_num:
                params.cur_epoch_num = epochs
                params.cur_step_num = int(saved.get(_STEPS_DONE, epochs * params.batch_num))
            self.__restored = saved

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        params = run_context.original_args()
        if params.cur_epoch_num % self.save_freq == 0 and not run_context.get_stop_requested():
            self.__written = _backup(params)
            write_snapshot(self.backup_file, self.__written)

    def __after_the_others__(self) -> Callback:
        """Return the part to run last: callbacks later in the list reset themselves, and may change the rate."""
        return LambdaCallback(on_train_begin=self.__resume_callbacks, on_train_epoch_end=self.__update_backup)

    def __resume_callbacks(self, run_context: RunContext) -> None:
        saved, self.__restored = self.__restored, {}
        for prefix, callback in _plateaus(run_context.original_args()).items():
            if progress := {name.removeprefix(prefix): x for name, x in saved.items() if name.startswith(prefix)}:
                callback.__resume__(progress)

    def __update_backup(self, run_context: RunContext) -> None:
        written, self.__written = self.__written, None
        if written is not None and (latest := _backup(run_context.original_args())) != written:
            write_snapshot(self.backup_file, latest)

    def on_train_end(self, run_context: RunContext) -> None:
        if self.delete_checkpoint and not run_context.get_stop_requested():
            self.backup_file.unlink(missing_ok=True)


class OnRequestExit(Callback):
    """On a signal, or when the JSON `config_file` says `{"GracefulExit": 1}`, finish the step, save and stop.

    The files are `file_name` followed by `_train` or `_eval`.
    """

    def __init__(
        self,
        save_ckpt: bool = True,
        save_mindir: bool = True,
        file_name: str = "Net",
        directory: PathLike = "./",
        config_file: PathLike | None = None,
        sig: int = signal.SIGTERM,
    ) -> None:
        self.save_ckpt = require_type(self, "save_ckpt", save_ckpt, bool)
        self.save_mindir = require_type(self, "save_mindir", save_mindir, bool)
        self.__stem = as_path(self, "directory", directory) / require_type(self, "file_name", file_name, str)
        self.config_file = None if config_file is None else Path(config_file)
        self.sig = require_type(self, "sig", sig, int)
        self.exit = False
        self.__handlers: list[Any] = []

    def __enter__(self) -> OnRequestExit:
        self.exit = False
        if threading.current_thread() is threading.main_thread():
            self.__handlers.append(signal.signal(self.sig, lambda *_: setattr(self, "exit", True)))
        return self

    def __exit__(self, *error: object) -> None:
        if self.__handlers:
            signal.signal(self.sig, self.__handlers.pop())

    def __file_asks_to_exit(self) -> bool:
        try:
            return self.config_file is not None and json.loads(self.config_file.read_bytes())["GracefulExit"] == 1
        except (OSError, ValueError, KeyError):  # it is not there yet, or is being written
            return False

    def step_end(self, run_context: RunContext) -> None:
        if self.exit or self.__file_asks_to_exit():
            self.exit = True
            run_context.request_stop()

    def end(self, run_context: RunContext) -> None:
        params = run_context.original_args()
        network, stem = params[f"{params.mode}_network"], f"{self.__stem}_{params.mode}"
        if self.exit and self.save_ckpt:
            counters = {"epoch_num": params.get("cur_epoch_num", 1), "step_num": params.cur_step_num}
            save_checkpoint(network, stem, append_dict=counters)
        if self.exit and self.save_mindir:
            export(network, *params[f"{params.mode}_dataset_element"], file_name=stem, file_format="MINDIR")
