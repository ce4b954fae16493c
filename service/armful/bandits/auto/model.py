"""A fitted model: plain data that one process can write and another can serve."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from armful.bandits.auto.kernel import Kernel
from armful.bandits.auto.regressors import FieldGroup
from armful.bandits.auto.terms import Term
from armful.bandits.state import from_json_array, to_json_array
from armful.bandits.types import Array

FORMAT = 2
"""A model can always be fitted again from the log, so one in another format is just discarded."""
MAX_WEIGHTS = 200_000
"""The most weights that are stored for all terms together, at 16 bytes each."""

_KERNEL_ARRAYS = ("landmarks", "whitening", "ids", "weights", "roots")
_KERNEL_NUMBERS = ("width", "unseen", "log_odds", "parameters")


class Weights(NamedTuple):
    """The posterior of one term."""

    keys: Array
    """(L,): the weights' names, in order."""
    mean: Array
    variance: Array
    unseen: float
    """The variance of any other weight, whose mean is 0."""


@dataclass(frozen=True)
class AutoModel:
    """With no arguments but `binary`, it is the model that has seen nothing."""

    binary: bool
    centre: float = 0.0
    unit: float = 1.0
    noise: float = 1.0
    """See `Likelihood` for these three."""
    rows: int = 0
    """How many rows of a sample it was fitted on."""
    decisions: float = 0.0
    """How many decisions those stand for."""
    latest: float = 0.0
    """The time of the last of them."""
    fits: int = 0
    """How many fits led to it, which decides whose turn it is to be tested."""
    recurrence: float = 1.0
    """How long candidates last, in decisions for each. Where rewards are rare, fewer count."""
    top: float = 1.0
    """The weight of a slate's top position over that of the best one, for which it predicts."""
    terms: dict[Term, Weights] = field(default_factory=dict)
    contexts: dict[FieldGroup, Array] = field(default_factory=dict)
    candidates: dict[FieldGroup, Array] = field(default_factory=dict)
    """The scales of the groups in use on each side."""
    kernel: Kernel | None = None
    findings: dict[str, Any] = field(
        default_factory=lambda: {"fields": [], "effects": [], "dropped": []}
    )
    """For the report: see `findings.summarise`."""

    def dump(self) -> dict[str, Array]:
        """Named arrays, as safetensors stores them. Names and single numbers are JSON in one."""
        header = {name: getattr(self, name) for name in _numbers()}
        header |= {"format": FORMAT, "findings": self.findings}
        header["terms"] = [[*term, weights.unseen] for term, weights in self.terms.items()]
        arrays: dict[str, Array] = {}
        for index, weights in enumerate(self.terms.values()):
            arrays[f"terms.{index}.keys"] = weights.keys
            arrays[f"terms.{index}.moments"] = np.array([weights.mean, weights.variance])
        groups = {"contexts": self.contexts, "candidates": self.candidates}
        if self.kernel:
            groups["inputs"] = self.kernel.inputs
            header["kernel"] = {name: getattr(self.kernel, name) for name in _KERNEL_NUMBERS}
            arrays |= {f"kernel.{name}": getattr(self.kernel, name) for name in _KERNEL_ARRAYS}
        for side, scales in groups.items():
            header[side] = list(scales)
            arrays |= {f"{side}.{index}": scale for index, scale in enumerate(scales.values())}
        arrays["header"] = to_json_array(header)
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}

    @classmethod
    def restore(cls, arrays: Mapping[str, Array]) -> "AutoModel":
        """Raises ValueError if the arrays are in another format."""
        header = header_of(arrays)
        if header is None:
            raise ValueError(f"The model is not in format {FORMAT}.")

        def groups(side: str) -> dict[FieldGroup, Array]:
            return {
                FieldGroup(*group): arrays[f"{side}.{i}"] for i, group in enumerate(header[side])
            }

        terms = {}
        for index, (context, candidate, matched, since, unseen) in enumerate(header["terms"]):
            mean, variance = arrays[f"terms.{index}.moments"]
            term = Term(FieldGroup(*context), FieldGroup(*candidate), matched, since)
            terms[term] = Weights(arrays[f"terms.{index}.keys"], mean, variance, unseen)
        kernel = None
        if "kernel" in header:
            parts: dict[str, Any] = {name: arrays[f"kernel.{name}"] for name in _KERNEL_ARRAYS}
            kernel = Kernel(groups("inputs"), **parts, **header["kernel"])
        return cls(
            terms=terms,
            contexts=groups("contexts"),
            candidates=groups("candidates"),
            kernel=kernel,
            findings=header["findings"],
            **{name: header[name] for name in _numbers() if name in header},
        )


def _numbers() -> list[str]:
    return [each.name for each in fields(AutoModel) if each.type in (bool, int, float)]


def header_of(arrays: Mapping[str, Array]) -> dict[str, Any] | None:
    """A stored model's names and single numbers, or None if it is in another format."""
    header: dict[str, Any] = from_json_array(arrays["header"])
    return header if header["format"] == FORMAT else None
