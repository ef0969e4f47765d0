"""Saving and loading checkpoints."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

import numpy as np

from sporax._src.compiler.run import late_faults
from sporax._src.core.checks import describe, require_choice, require_type
from sporax._src.core.contents import contents
from sporax._src.core.handle import constant
from sporax._src.core.seed import random_state
from sporax._src.core.typing import PathLike
from sporax._src.formats.files import as_path, replacing
from sporax._src.nn.cell import Cell
from sporax._src.tensor.parameter import Parameter
from sporax._src.tensor.tensor import Tensor
from sporax._src.train.checkpoints import background, ckpt, safe
from sporax._src.train.checkpoints.matching import is_step_counter, load_param_into_net, parameters_by_key
from sporax._src.train.checkpoints.snapshot import Snapshot, Unreadable

__all__ = ["save_checkpoint", "load_checkpoint", "load_checkpoint_async", "ckpt_to_safetensors", "safetensors_to_ckpt"]

FORMATS = {"ckpt": ckpt, "safetensors": safe}


def refuse_encryption(who: str, key: Any) -> None:
    """Never write in the clear what was meant to be encrypted."""
    if key is not None:
        raise NotImplementedError(f"{who} got a key, but Sporax neither encrypts nor decrypts files.")


def _named_values(save_obj: Any) -> Iterator[tuple[Any, Any]]:
    require_type("save_checkpoint", "save_obj", save_obj, Cell, list, tuple, Mapping)
    if isinstance(save_obj, Cell | Mapping):
        yield from (parameters_by_key(save_obj) if isinstance(save_obj, Cell) else save_obj).items()
        return
    for item in save_obj:
        if isinstance(item, Parameter):
            yield item.name, item
        elif isinstance(item, Mapping) and item.keys() >= {"name", "data"}:
            yield item["name"], item["data"]
        else:
            raise TypeError(
                f"save_checkpoint needs to list Parameters or dicts of 'name' and 'data', but got {describe(item)}."
            )


def _stored_form(name: Any, value: Any) -> np.ndarray | str:
    if isinstance(value, Unreadable):
        raise TypeError(f"save_checkpoint cannot write all that it got: {value}.")
    if not isinstance(name, str) or not isinstance(value, Tensor | np.ndarray | np.generic | int | float | str):
        raise TypeError(
            f"save_checkpoint needs tensors, numbers or strings by name, but {name!r} is {describe(value)}."
        )
    if isinstance(value, str):
        return value
    array = contents(value if isinstance(value, Tensor) else Tensor(value), "save_checkpoint")
    return str(array.item()) if array.dtype.kind in "US" else array


def take_snapshot(
    save_obj: Any, append_dict: Mapping[str, Any] | None = None, choice_func: Callable[[str], bool] | None = None
) -> Snapshot:
    """Return the values as they are now. They are immutable, so nothing is copied."""
    require_type("save_checkpoint", "append_dict", append_dict, Mapping, type(None))
    late_faults.report()
    chosen = [(name, x) for name, x in _named_values(save_obj) if choice_func is None or choice_func(name)]
    snapshot = Snapshot({name: _stored_form(name, x) for name, x in [*chosen, *(append_dict or {}).items()]})
    if any(map(is_step_counter, snapshot.entries)):
        snapshot.notes["random_state"] = contents(random_state, "save_checkpoint").tolist()
    return snapshot


def write_snapshot(path: Path, snapshot: Snapshot, crc_check: bool = False) -> None:
    """Replace a file, in the format that its suffix names."""
    with replacing(path) as draft:
        FORMATS[_format_of(path, "ckpt")].write(draft, snapshot, crc_check)


def _format_of(path: Path, default: str) -> str:
    suffix = path.name.rpartition(".")[2].lower()
    return suffix if suffix in FORMATS else default


def save_checkpoint(
    save_obj: Cell | Mapping[str, object] | Sequence[Parameter | Mapping[str, object]],
    ckpt_file_name: PathLike,
    integrated_save: bool = True,
    async_save: bool | str = False,
    append_dict: Mapping[str, object] | None = None,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str = "ckpt",
    **options: object,
) -> None:
    """Write Parameters to a file, under their names. An old file stays until the new one is whole.

    Args:
        save_obj: A Cell, a dict of tensors, or a list of Parameters or of dicts with "name" and "data".
        ckpt_file_name: The path. It gets the suffix of `format` unless it has it.
        integrated_save: It changes no result: a file always holds whole tensors.
        async_save: Return at once, and write the present values in a thread.
        append_dict: More to store: numbers, strings and tensors by name.
        enc_key, enc_mode: A key is refused, because Sporax does not encrypt.
        choice_func: Keep only the Parameters for whose names it is true.
        crc_check: Add a checksum.
        format: "ckpt", which MindSpore reads too, or "safetensors".

    Example:
        >>> ms.save_checkpoint(nn.Dense(2, 3), "net.ckpt", append_dict={"epoch": 7})
        >>> sorted(ms.load_checkpoint("net.ckpt"))
        ['bias', 'epoch', 'weight']
    """
    refuse_encryption("save_checkpoint", enc_key)
    require_type("save_checkpoint", "integrated_save", integrated_save, bool)
    require_choice("save_checkpoint", "async_save", async_save, (False, True, "thread", "process"))
    suffix = "." + require_choice("save_checkpoint", "format", format, FORMATS)
    path = as_path("save_checkpoint", "ckpt_file_name", ckpt_file_name, suffix)
    snapshot = take_snapshot(save_obj, append_dict, choice_func)
    background.run(lambda: write_snapshot(path, snapshot, bool(crc_check)), bool(async_save))


def _read_snapshot(path: Path, format: str) -> Snapshot:
    background.finish()
    if not path.is_file():
        reason = "it is a folder" if path.is_dir() else "there is no such file"
        raise ValueError(f"load_checkpoint cannot read '{path}': {reason}.")
    try:
        return FORMATS[_format_of(path, format)].read(path)
    except ValueError as fault:
        raise ValueError(f"load_checkpoint cannot read '{path}': {fault}.") from None


def _as_prefixes(name: str, prefixes: Any) -> tuple[str, ...]:
    require_type("load_checkpoint", name, prefixes, str, list, tuple, type(None))
    listed = [prefixes] if isinstance(prefixes, str) else prefixes or ()
    return tuple(require_type("load_checkpoint", name, prefix, str) for prefix in listed)


def load_checkpoint(
    ckpt_file_name: PathLike,
    net: Cell | None = None,
    strict_load: bool = False,
    filter_prefix: str | Iterable[str] | None = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: str | Iterable[str] | None = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str = "ckpt",
    *,
    skip_mismatched: bool = False,
) -> dict[str, Any]:
    """Read a checkpoint, Sporax's or MindSpore's, and return a dict of its Parameters and strings by name.

    A file that is missing or damaged is a ValueError.

    Args:
        net: A Cell to load the values into.
        strict_load, remove_redundancy, skip_mismatched: For `net`; see `load_param_into_net`.
        filter_prefix: Leave out the names that start with this, or with one of these.
        dec_key, dec_mode: A key is refused, because Sporax does not decrypt.
        specify_prefix: Keep only the names that start with this, or with one of these.
        choice_func: Keep only the names for which it is true.
        crc_check: It changes nothing: a file that has a checksum is always verified.
        format: "ckpt" or "safetensors", for a path whose suffix does not tell.

    Example:
        >>> ms.save_checkpoint(nn.Dense(2, 1, weight_init="ones"), "net.ckpt")
        >>> net = nn.Dense(2, 1)
        >>> saved = ms.load_checkpoint("net.ckpt", net)
        >>> saved["weight"].shape, net.weight.tolist()
        ((1, 2), [[1.0, 1.0]])
    """
    refuse_encryption("load_checkpoint", dec_key)
    suffix = "." + require_choice("load_checkpoint", "format", format, FORMATS)
    dropped, kept = _as_prefixes("filter_prefix", filter_prefix), _as_prefixes("specify_prefix", specify_prefix)
    path = as_path("load_checkpoint", "ckpt_file_name", ckpt_file_name)
    completed = as_path("load_checkpoint", "ckpt_file_name", ckpt_file_name, suffix)  # as `save_checkpoint` names it
    snapshot = _read_snapshot(completed if completed.is_file() and not path.is_file() else path, format)
    loaded: dict[str, Any] = {}
    for name, value in snapshot.entries.items():
        if name.startswith(kept or "") and not name.startswith(dropped) and (not choice_func or choice_func(name)):
            loaded[name] = Parameter(constant(value), name) if isinstance(value, np.ndarray) else value
            if is_step_counter(name) and isinstance(value, np.ndarray):
                # It travels with the optimizer's state, through whatever the program does to the dict.
                loaded[name].__random_state__ = snapshot.notes.get("random_state")
    if snapshot.entries and not loaded:
        raise ValueError(f"load_checkpoint has nothing left of '{path}' after its prefixes and 'choice_func'.")
    if net is not None:
        load_param_into_net(net, loaded, strict_load, remove_redundancy, skip_mismatched=skip_mismatched)
    return loaded


def load_checkpoint_async(ckpt_file_name: PathLike, *args: Any, **kwargs: Any) -> futures.Future[dict[str, Any]]:
    """Run `load_checkpoint` in a thread. Call `result()` on what this returns before using the net."""
    thread = futures.ThreadPoolExecutor(1, "sporax-load")
    loading = thread.submit(load_checkpoint, ckpt_file_name, *args, **kwargs)
    thread.shutdown(wait=False)
    return loading


def _convert(old: str, new: str, file_path: Any, save_path: Any, names: Any, pattern: str | None) -> None:
    who = f"{old}_to_{new}"
    source = as_path(who, "file_path", file_path)
    root = source if source.is_dir() else source.parent
    found = sorted(source.rglob(f"*.{old}")) if source.is_dir() else [source]
    paths = [path for path in found if re.search(pattern or "", path.name)]
    if not paths:
        raise ValueError(f"{who} found no .{old} file to convert in '{source}'.")
    folder = root if save_path is None else as_path(who, "save_path", save_path)
    for path in paths:
        snapshot = _read_snapshot(path, old)
        renamed = {(names or {}).get(name, name): value for name, value in snapshot.entries.items()}
        if len(renamed) < len(snapshot.entries):
            raise ValueError(f"{who} got a 'name_map' that gives two entries of '{path}' one name.")
        write_snapshot(folder / path.relative_to(root).with_suffix(f".{new}"), Snapshot(renamed, snapshot.notes))


def ckpt_to_safetensors(
    file_path: PathLike,
    save_path: PathLike | None = None,
    name_map: Mapping[str, str] | None = None,
    file_name_regex: str | None = None,
    processes_num: int = 1,
) -> None:
    """Convert a .ckpt file, or all in a folder, into the folder `save_path` or beside the original."""
    _convert("ckpt", "safetensors", file_path, save_path, name_map, file_name_regex)


def safetensors_to_ckpt(
    file_path: PathLike,
    save_path: PathLike | None = None,
    name_map: Mapping[str, str] | None = None,
    file_name_regex: str | None = None,
    processes_num: int = 1,
) -> None:
    """Convert a .safetensors file, or all in a folder, into the folder `save_path` or beside the original."""
    _convert("safetensors", "ckpt", file_path, save_path, name_map, file_name_regex)
