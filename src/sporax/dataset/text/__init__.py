"""Vocabularies and tokenizers."""

from sporax._src.dataset.text import *
