"""Data pipelines: sources, the stages that are chained to them, and iterators."""

from sporax._src.dataset.batching import *
from sporax._src.dataset.callbacks import *
from sporax._src.dataset.config import get_num_parallel_workers, get_seed, set_seed
from sporax._src.dataset.dataset import *
from sporax._src.dataset.graphs import *
from sporax._src.dataset.iterators import *
from sporax._src.dataset.samplers import *
from sporax._src.dataset.sources.base import *
from sporax._src.dataset.sources.cifar import *
from sporax._src.dataset.sources.images import *
from sporax._src.dataset.sources.mindrecord import *
from sporax._src.dataset.sources.mnist import *
from sporax._src.dataset.sources.python import *
from sporax._src.dataset.sources.schema import *
from sporax._src.dataset.sources.tables import *
from sporax._src.dataset.sources.tfrecord import *
from sporax.dataset import audio, config, debug, text, transforms, vision
