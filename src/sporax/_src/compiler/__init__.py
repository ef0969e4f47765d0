"""Turning Python code into executables: a whole call of it, or what repeats among its eager operators."""

from sporax._src.compiler.eager import deferring
from sporax._src.core.dispatch import use_backend

use_backend(deferring)
