"""Settings shared by every data pipeline."""

from sporax._src.dataset.config import *
