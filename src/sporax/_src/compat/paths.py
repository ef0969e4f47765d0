"""MindSpore's module paths that are not folders of ours."""

# Each path under `mindspore`, and the modules of ours whose names it offers.
MODULES: dict[str, str | tuple[str, ...]] = {
    "common.api": "sporax",
    "common.parameter": "sporax.common",
    "common.seed": "sporax.common",
    "common.tensor": "sporax.common",
    "nn.cell": "sporax.nn",
    "nn.layer": "sporax.nn",
    "nn.layer.container": "sporax.nn",
    "ops.composite": "sporax.ops",
    "ops.composite.base": "sporax.ops",
    "ops.function": "sporax.ops",
    "ops.functional": "sporax.ops",
    "ops.operations": "sporax.ops",
    "ops.primitive": "sporax.ops",
}

# Private names that programs import, by the path that has them.
EXTRA_NAMES: dict[str, dict[str, str]] = {
    "common.initializer": {
        "_assignment": "sporax._src.core.initializer:assign_array",
        "_calculate_fan_in_and_fan_out": "sporax._src.core.initializer:fan_in_and_out",
        "_calculate_gain": "sporax._src.core.initializer:gain_of",
    },
    "ops": {"P": "sporax.ops.operations", "F": "sporax.ops.functional", "C": "sporax.ops.composite"},
}
