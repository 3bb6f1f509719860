"""From torch code to an ONNX graph, by watching it run on one input."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fewshot.backbones.hub import first_sentence
from fewshot.labelling.export.graphs import OPSET
from gaussianize._user_io.errors import InputError


def traced(
    what: str,
    network: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axis: int | None = None,
) -> onnx.ModelProto:
    """The inputs keep their shapes, except along `free_axis`. A refusal names `what`."""
    written = io.BytesIO()
    free = {} if free_axis is None else {name: {free_axis: "length"} for name in inputs}
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                network,
                tuple(inputs.values()),
                written,  # type: ignore[arg-type]
                input_names=[*inputs],
                output_names=outputs,
                opset_version=OPSET,
                dynamic_axes=free,
                dynamo=False,
            )
    except Exception as error:  # Every network has its own operations, and its own errors.
        raise InputError(f"Cannot write {what} in ONNX: {first_sentence(error)}.") from error
    return onnx.load_from_string(written.getvalue())


class PlainOperations(TorchFunctionMode):
    """Spells out two operations that the exporter would write as a loop, or only roughly."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.cdist:
            return (args[0][:, None] - args[1]).square().sum(2).sqrt()
        if func is nn.functional.embedding_bag and args[0].ndim == 2:
            return (args[1][args[0]] * kwargs["per_sample_weights"][..., None]).sum(1)
        return func(*args, **kwargs)
