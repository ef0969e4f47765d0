"""Model, callbacks, metrics, checkpoints, summaries and export."""

from sporax._src.nn.amp.building import build_train_network
from sporax._src.nn.amp.scalers import DynamicLossScaleManager, FixedLossScaleManager, LossScaleManager
from sporax._src.train.batches import *
from sporax._src.train.callbacks.base import *
from sporax._src.train.callbacks.checkpointing import *
from sporax._src.train.callbacks.monitors import *
from sporax._src.train.callbacks.recovery import *
from sporax._src.train.callbacks.steering import *
from sporax._src.train.checkpoints.background import *
from sporax._src.train.checkpoints.matching import *
from sporax._src.train.checkpoints.slices import *
from sporax._src.train.checkpoints.store import *
from sporax._src.train.export.exporting import *
from sporax._src.train.export.mindir.file import load
from sporax._src.train.model import *
from sporax._src.train.summary.collector import *
from sporax._src.train.summary.record import *
from sporax.train.metrics import *
