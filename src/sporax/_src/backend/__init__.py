"""Running operators and graphs on XLA. Importing this starts no device."""

import jax

from sporax._src.backend import tuning
from sporax._src.backend.platforms import use_rules
from sporax._src.backend.rules import RULES

# MindSpore keeps float64 and int64, and we apply its promotion rules ourselves.
jax.config.update("jax_enable_x64", True)
use_rules(RULES)
tuning.prepare_threads()
