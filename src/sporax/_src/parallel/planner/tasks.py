"""What the parallel context asks of the planner."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax

from sporax._src.backend.devices import platform
from sporax._src.core.handle import Handle
from sporax._src.core.ir import Graph, Value
from sporax._src.core.placement import Counts, Request
from sporax._src.parallel.context import ParallelMode, algorithm, cost_model, settings
from sporax._src.parallel.planner.costs import Hardware
from sporax._src.parallel.planner.problem import Task
from sporax._src.parallel.planner.strategies import check
from sporax._src.parallel.planner.survey import Survey


def own_settings(subject: Any) -> dict[str, Any]:
    """Return the settings that a Cell, or one inside it, brings in place of the parallel context's."""
    cells = subject.cells_and_names() if hasattr(type(subject), "cells_and_names") else ()
    return next((cell.__parallel_settings__ for _, cell in cells if "__parallel_settings__" in vars(cell)), {})


def task_for(
    graph: Graph, state_count: int, tensors: Sequence[Handle], arguments: Sequence[Handle], places: Sequence[int]
) -> Task:
    """Describe a graph that reads `tensors`. Those whose `places` fall among the call's `arguments` are its data."""
    if not settings["loss_repeated_mean"]:
        raise NotImplementedError(
            "Sporax plans only with loss_repeated_mean=True: a gradient does not grow with the number of devices that "
            "repeat the loss."
        )
    devices = device_count()
    parameters = {x: tensor for x, tensor in zip(graph.inputs, tensors, strict=True) if tensor.__is_parameter__}
    arrivals = _arrivals(arguments, devices)
    data = {x: arrivals[place] for x, place in zip(graph.inputs, places, strict=True) if place < len(arguments)}
    return Task(
        graph,
        state_count,
        {x: getattr(tensor, "name", "state") for x, tensor in parameters.items()},
        data,
        Survey(graph, state_count, parameters, data),
        devices,
        Hardware(*(cost_model[field.name] for field in dataclasses.fields(Hardware))),
        "search" if searches() or settings["sharding_propagation"] else "by hand",
        algorithm["fully_use_devices"],
        _slot_parts(parameters, devices) if settings["enable_parallel_optimizer"] else None,
    )


def searches() -> bool:
    """Tell whether the mode leaves choices to the planner."""
    return settings["parallel_mode"] == ParallelMode.AUTO_PARALLEL


def chooses_stages(chooses_count: bool) -> bool:
    """Tell whether the number of stages is the planner's to choose. It is, along with that of micro-batches."""
    return searches() and settings["pipeline_stages"] == 1 and (chooses_count or settings["auto_pipeline"])


def device_count() -> int:
    """Return `device_num`, or else the real devices: how many virtual ones there are depends on what has run before."""
    if "device_num" in settings.given:
        return settings["device_num"]
    return jax.process_count() if platform() == "cpu" else jax.device_count()


def _arrivals(arguments: Sequence[Handle], devices: int) -> list[Counts | None]:
    strategy = settings["dataset_strategy"]
    if isinstance(strategy, str) or len(strategy) != len(arguments):  # another function's, such as an optimizer's
        return [None] * len(arguments)
    found = [tuple(counts) for counts in strategy]
    check(Request("The dataset", tuple(found), tuple(x.shape for x in arguments if x.shape)), None, devices)
    return [counts if x.shape else None for counts, x in zip(found, arguments, strict=True)]


def _slot_parts(parameters: dict[Value, Handle], devices: int) -> dict[Value, int]:
    config = settings["parallel_optimizer_config"]
    wanted = config.get("optimizer_weight_shard_size", settings["optimizer_weight_shard_size"])
    least = config.get("parallel_optimizer_threshold", 0) * 1024
    return {
        x: math.gcd(devices, wanted) if wanted > 0 else devices
        for x, tensor in parameters.items()
        if getattr(tensor, "parallel_optimizer", False) and x.nbytes >= least
    }
