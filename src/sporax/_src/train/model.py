"""Model: the training, evaluation and prediction loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from sporax._src.compiler.jit import in_graph_mode
from sporax._src.compiler.run import late_faults
from sporax._src.core import tree
from sporax._src.core.checks import describe, is_int, require_int, require_type
from sporax._src.core.contents import contents
from sporax._src.core.errors import suggestion
from sporax._src.nn.amp.building import build_train_network
from sporax._src.nn.cell import Cell
from sporax._src.nn.members import member
from sporax._src.nn.wrappers.losses import WithEvalCell, WithLossCell
from sporax._src.parallel.buckets import broadcast_if_asked
from sporax._src.parallel.context import settings
from sporax._src.tensor.tensor import Tensor
from sporax._src.train.batches import Batches, DatasetHelper, as_inputs
from sporax._src.train.callbacks.base import CallbackManager, CallbackParams, Callbacks, RunContext, for_validation
from sporax._src.train.callbacks.recovery import BackupAndRestore
from sporax._src.train.metrics.base import Metric
from sporax._src.train.metrics.registry import get_metrics
from sporax._src.train.metrics.regression import Loss
from sporax._src.train.progress import progress_bars

__all__ = ["Model", "ConvertModelUtils"]

_OPTIONS = ("loss_scale_manager", "keep_batchnorm_fp32", "boost_config_dict")


def _mode_keeper(network: Cell, training: bool) -> Callable[[], None]:
    """Set the mode, and return a cheap way to set it again if a callback has changed it for any Cell inside."""
    network.set_train(training)
    flags = [(vars(cell), vars(cell).get("training")) for _, cell in network.cells_and_names()]

    def keep() -> None:
        if any(attributes.get("training") is not flag for attributes, flag in flags):
            network.set_train(training)

    return keep


class _SunkStep(Cell):
    """What callbacks get as `train_network` in sink mode.

    On an accelerator MindSpore wraps the step, and callbacks reach it as `train_network.network`. On a CPU it does
    not, so every other attribute is the step's own.
    """

    def __init__(self, network: Cell) -> None:
        super().__init__(auto_prefix=False)
        self.network = network

    def __getattr__(self, name: str) -> Any:
        if name == "network" or name.startswith("_"):
            return member(self, name)
        return getattr(self.network, name)

    def construct(self, *inputs: Any) -> Any:
        return self.network(*inputs)


class Model:
    """Train, evaluate and run a network, with the loops written for you.

    Args:
        network: Without `loss_fn`, it takes all of a batch's columns and returns the loss. Without `optimizer` too, it
            is a whole training step, such as a `TrainOneStepCell`.
        loss_fn: Maps the network's output and the label to the loss. The dataset must then have two columns, data and
            label.
        metrics: What `eval` computes: a set of names such as "accuracy" and "loss", or a dict of `Metric` objects.
        eval_network: Maps a batch to what the metrics get. By default that is the network with `loss_fn`.
        eval_indexes: Where the loss, the prediction and the label are among the outputs of `eval_network`. Without it,
            each metric gets them all.
        amp_level: What trains in float16: nothing ("O0"), products and convolutions ("O1", "auto"), all but the norms,
            with a dynamic loss scale ("O2"), or everything ("O3").
        boost_level: Only "O0" is accepted.
        kwargs: `loss_scale_manager` and `keep_batchnorm_fp32`, which override what `amp_level` implies.

    Example:
        >>> x, labels = np.eye(2, dtype=np.float32), np.array([0, 1], np.int32)
        >>> data, net = ds.NumpySlicesDataset((x, labels)).batch(2), nn.Dense(2, 2, "zeros", "zeros")
        >>> model = ms.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), metrics={"accuracy"})
        >>> model.train(2, data)
        >>> model.eval(data)
        {'accuracy': 1.0}
    """

    def __init__(
        self,
        network: Cell,
        loss_fn: Callable[..., Tensor] | None = None,
        optimizer: Cell | None = None,
        metrics: set[str] | Mapping[str, Metric] | None = None,
        eval_network: Cell | None = None,
        eval_indexes: list[int] | None = None,
        amp_level: str = "O0",
        boost_level: str = "O0",
        **kwargs: Any,
    ) -> None:
        for name in kwargs.keys() - _OPTIONS:
            raise ValueError(f"Model has no argument '{name}'.{suggestion(name, _OPTIONS)}")
        self._network = require_type(self, "network", network, Cell)
        self._loss_fn, self._optimizer = loss_fn, optimizer
        self._loss_scale_manager: Any = kwargs.get("loss_scale_manager")
        self._metric_fns = get_metrics(metrics)
        self._eval_network, self._eval_indexes = eval_network, eval_indexes
        if eval_indexes is not None and not (
            isinstance(eval_indexes, list) and len(eval_indexes) == 3 and all(map(is_int, eval_indexes))
        ):
            raise ValueError(
                f"Model needs 'eval_indexes' to be a list of three ints, but got {describe(eval_indexes)}."
            )
        if eval_network is None and self._metric_fns:
            if loss_fn is None:
                raise ValueError("Model needs 'loss_fn' or 'eval_network' to compute 'metrics', but got neither.")
            self._eval_network, self._eval_indexes = WithEvalCell(network, loss_fn, amp_level != "O0"), [0, 1, 2]
        self._train_network: Cell
        if optimizer is not None:
            self._train_network = build_train_network(network, optimizer, loss_fn, amp_level, boost_level, **kwargs)
        elif self._loss_scale_manager is not None:
            raise ValueError("Model needs an 'optimizer' to use a 'loss_scale_manager'.")
        else:
            self._train_network = network if loss_fn is None else WithLossCell(network, loss_fn)

    @property
    def train_network(self) -> Cell:
        """The Cell that makes one step. Its Parameters are all that resuming needs."""
        return self._train_network

    @property
    def eval_network(self) -> Cell | None:
        """The Cell whose outputs the metrics get."""
        return self._eval_network

    @property
    def predict_network(self) -> Cell:
        """The network itself."""
        return self._network

    def train(
        self,
        epoch: int,
        train_dataset: Batches,
        callbacks: Callbacks = None,
        dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Put the network in training mode, and make a step for each batch of each epoch.

        Args:
            epoch: The number of the last epoch, counted from 1.
            train_dataset: A Dataset, or a list of batches.
            callbacks: A `Callback` or a list of them. They run at every step, also in sink mode.
            dataset_sink_mode, sink_size: In sink mode, a positive `sink_size` is the number of steps in an epoch, and
                the next one goes on in the data where it stopped.
            initial_epoch: How many epochs are already done, when a run is resumed.

        Example:
            >>> net = nn.Dense(1, 1, weight_init="zeros", has_bias=False)
            >>> model = ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.25))
            >>> model.train(3, [(Tensor([[1.0]]), Tensor([[4.0]]))])
            >>> net.weight.item()
            3.5
        """
        # Not `self.fit`: a subclass's own may well call `train`.
        Model.fit(self, epoch, train_dataset, None, 1, callbacks, dataset_sink_mode, False, sink_size, initial_epoch)

    def fit(
        self,
        epoch: int,
        train_dataset: Batches,
        valid_dataset: Batches | None = None,
        valid_frequency: int | list[int] = 1,
        callbacks: Callbacks = None,
        dataset_sink_mode: bool = False,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
    ) -> None:
        """Like `train`, and evaluate after every `valid_frequency`-th epoch, or after those that it lists."""
        require_int(self, "epoch", epoch, at_least=1)
        if require_int(self, "initial_epoch", initial_epoch, at_least=0) >= epoch:
            raise ValueError(f"Model needs 'initial_epoch' to be less than 'epoch' {epoch}, but got {initial_epoch}.")
        if not isinstance(valid_frequency, list):
            every = require_int(self, "valid_frequency", valid_frequency, at_least=1)
            valid_frequency = list(range(every, epoch + 1, every)) if valid_dataset is not None else []
        theirs = CallbackManager(callbacks)
        batches = DatasetHelper(train_dataset, dataset_sink_mode, sink_size)
        params = self.__params("train", batches, theirs)
        params.update(train_dataset=train_dataset, epoch_num=epoch - initial_epoch, cur_epoch_num=initial_epoch)
        if dataset_sink_mode:
            params.train_network = _SunkStep(self._train_network)
        if valid_dataset is not None:
            self.__require_metrics()
            params.valid_dataset = valid_dataset
        context = RunContext(params)
        before = progress_bars()
        after = [x.__after_the_others__() for x in theirs._callbacks if isinstance(x, BackupAndRestore)]
        with CallbackManager([*before, theirs, *after]) as everyone, batches:
            everyone.on_train_begin(context)  # it may restore a backup, and say how many epochs and steps that had done
            broadcast_if_asked(self._train_network.get_parameters())
            params.cur_step_num = params.initial_step = batches.resume(params.cur_epoch_num, params.cur_step_num)
            for params.cur_epoch_num in range(params.cur_epoch_num + 1, epoch + 1):  # noqa: B020
                self.__train_epoch(batches, everyone, context)
                params.eval_results = {}
                params.pop("metrics", None)  # an earlier epoch's must not pass for this one's
                if valid_dataset is not None and params.cur_epoch_num in valid_frequency:
                    params.metrics = params.eval_results = self.__evaluate(
                        valid_dataset, for_validation(theirs), params
                    )
                everyone.on_train_epoch_end(context)
                if context.get_stop_requested():
                    break
            everyone.on_train_end(context)

    def __params(self, mode: str, batches: DatasetHelper, callbacks: CallbackManager) -> CallbackParams:
        return CallbackParams(
            mode=mode,
            network=self._network,
            train_network=self._train_network,
            eval_network=self._eval_network,
            loss_fn=self._loss_fn,
            optimizer=self._optimizer,
            batch_num=batches.sink_size(),
            cur_step_num=0,
            net_outputs=None,
            list_callback=callbacks._callbacks,
            latest_ckpt_file=None,
            dataset_sink_mode=False,  # callbacks run at every step, as with MindSpore on a CPU
            parallel_mode=settings["parallel_mode"],
            device_number=settings["device_num"],
        )

    def __train_epoch(self, batches: DatasetHelper, callbacks: CallbackManager, context: RunContext) -> None:
        params, manager = context.original_args(), self._loss_scale_manager
        follows_overflow = manager is not None and getattr(manager, "get_drop_overflow_update", bool)()
        callbacks.on_train_epoch_begin(context)
        keep_training = _mode_keeper(self._train_network, True)
        for batch in batches:
            self.__require_label(batch, self._loss_fn is not None)
            params.cur_step_num += 1
            params.train_dataset_element = batch
            keep_training()
            callbacks.on_train_step_begin(context)
            params.net_outputs = self._train_network(*batch)
            if follows_overflow:
                manager.update_loss_scale(bool(contents(params.net_outputs[1], "Model").all()))
            callbacks.on_train_step_end(context)
            if context.get_stop_requested():
                break
        late_faults.report()
        for output in tree.tensors(params.net_outputs)[:1]:
            contents(output, "Model")  # steps run ahead of Python, and the epoch is over when the last one is

    def __require_label(self, batch: list[Any], is_needed: bool) -> None:
        if is_needed and len(batch) != 2:
            raise ValueError(
                f"A Model with 'loss_fn' needs a dataset of two columns, data and label, but got {len(batch)}. "
                "Pick two with dataset.project([...]), or compute the loss inside the network."
            )

    def __require_metrics(self) -> Cell:
        if not self._metric_fns or self._eval_network is None:
            raise ValueError("Model needs 'metrics' to evaluate, such as Model(..., metrics={'accuracy'}).")
        return self._eval_network

    def eval(
        self, valid_dataset: Batches, callbacks: Callbacks = None, dataset_sink_mode: bool = False
    ) -> dict[str, Any]:
        """Put the network in inference mode, and return a dict with each of the Model's metrics over a dataset.

        Args:
            valid_dataset: A Dataset, or a list of batches.
            callbacks: A `Callback` or a list of them.
            dataset_sink_mode: It changes no result.

        Example:
            >>> model = ms.Model(nn.Identity(), nn.L1Loss(), metrics={"loss", "mse"})
            >>> model.eval([(Tensor([[1.0]]), Tensor([[4.0]]))])
            {'loss': 3.0, 'mse': 9.0}
        """
        require_type(self, "dataset_sink_mode", dataset_sink_mode, bool)
        self.__require_metrics()
        with CallbackManager(callbacks) as everyone:
            return self.__evaluate(valid_dataset, everyone, {})

    def __evaluate(self, dataset: Any, callbacks: CallbackManager, training: dict[str, Any]) -> dict[str, Any]:
        network = self.__require_metrics()
        with DatasetHelper(dataset, dataset_sink_mode=False) as batches:
            params = CallbackParams(training | self.__params("eval", batches, callbacks), valid_dataset=dataset)
            context = RunContext(params)
            self._clear_metrics()
            callbacks.on_eval_begin(context)
            callbacks.on_eval_epoch_begin(context)
            keep_evaluating = _mode_keeper(network, False)
            for batch in batches:
                self.__require_label(batch, type(network) is WithEvalCell)
                params.cur_step_num += 1
                params.eval_dataset_element = batch
                keep_evaluating()
                callbacks.on_eval_step_begin(context)
                params.net_outputs = network(*batch)
                callbacks.on_eval_step_end(context)
                self._update_metrics(params.net_outputs)
                if context.get_stop_requested():
                    break
        params.metrics = params.eval_results = self._get_metrics()
        callbacks.on_eval_epoch_end(context)
        callbacks.on_eval_end(context)
        return params.metrics

    def _clear_metrics(self) -> None:
        for metric in self._metric_fns.values():
            metric.clear()

    def _update_metrics(self, outputs: Any) -> None:
        outputs = tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)
        if self._eval_indexes is not None and len(outputs) <= max(self._eval_indexes):
            raise ValueError(f"Model has the 'eval_indexes' {self._eval_indexes}, but got {len(outputs)} outputs.")
        for metric in self._metric_fns.values():
            if self._eval_indexes is None:
                metric.update(*outputs)
            else:
                picked = [outputs[index] for index in self._eval_indexes]
                metric.update(*(picked[:1] if isinstance(metric, Loss) else picked[1:]))

    def _get_metrics(self) -> dict[str, Any]:
        return {name: metric.eval() for name, metric in self._metric_fns.items()}

    def predict(self, *predict_data: Any, backend: str | None = None, config: object = None) -> Any:
        """Put the network in inference mode, and return its output for some tensors or NumPy arrays.

        `backend` and `config` choose among MindSpore's runtimes, and change no result.

        Example:
            >>> ms.Model(nn.Dense(4, 2)).predict(np.ones((3, 4), np.float32)).shape
            (3, 2)
        """
        return self._network.set_train(False)(*as_inputs(predict_data))

    def build(
        self,
        train_dataset: Batches | None = None,
        valid_dataset: Batches | None = None,
        sink_size: int = -1,
        epoch: int = 1,
        sink_mode: bool = True,
    ) -> None:
        """In graph mode, capture and check the networks for the first batch of each dataset, without running them."""
        for dataset, training in ((train_dataset, True), (valid_dataset, False)):
            if dataset is not None and in_graph_mode():
                network = self._train_network if training else self.__require_metrics()
                with DatasetHelper(dataset, dataset_sink_mode=False) as batches:
                    network.set_train(training).compile(*next(iter(batches)))


class ConvertModelUtils:
    """Scripts pass every Model through this, in case its optimizer is THOR."""

    @staticmethod
    def convert_to_thor_model(model: Model, *args: object, **kwargs: object) -> Model:
        """Return the Model as it is. MindSpore needs another kind for THOR; here any Model will do."""
        return model
