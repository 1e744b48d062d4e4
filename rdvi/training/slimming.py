"""Cutting a trained detector down to the attention heads and neurons that it needs most.

What the lost units gave is then predicted from the kept ones, by a regression of low rank. So the
cut detector answers nearly as before, and a short training does the rest.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from rdvi.errors import SetupError
from rdvi.models.weights import Tensors, merged_weights, slimmed
from rdvi.prompt import Question
from rdvi.training import loop
from rdvi.training.learner import Learner
from rdvi.training.presets import Recipe

Matrix = NDArray[np.float64]
Units = NDArray[np.intp]

# The layers that read the units, and the name under which an adapter lists the kept ones.
_HEADS, _NEURONS = "attention.output.dense", "output.dense"
_LISTED_AS = {_HEADS: "kept_channels", _NEURONS: "kept_neurons"}
# It leaves a detector of six layers under 5 MB.
_REPAIR_RANK = 40
_RIDGE = 0.01
_BATCH_SIZE = 32


class _Watched:
    """What a linear layer is given, and how much the log-odds depend on it, summed over tokens."""

    def __init__(self, layer: nn.Module) -> None:
        self._sums: dict[str, Tensor] = {}
        layer.register_forward_hook(self._watch)

    def _watch(self, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        output.register_hook(partial(self._at_output, inputs[0].detach()))
        inputs[0].register_hook(partial(self._at_input, inputs[0].detach()))

    def _at_output(self, given: Tensor, slope: Tensor) -> None:
        rows = nn.functional.pad(given, (0, 1), value=1) * slope.norm(dim=1, keepdim=True).sqrt()
        self._add(given=rows.T @ rows, slopes=slope.T @ slope)

    def _at_input(self, given: Tensor, slope: Tensor) -> None:
        self._add(moments=torch.stack([(slope.square() * given**n).sum(0) for n in range(3)]))

    def _add(self, **terms: Tensor) -> None:
        self._sums |= {name: self._sums.get(name, 0) + term for name, term in terms.items()}

    def _sum(self, name: str) -> Matrix:
        return self._sums[name].double().cpu().numpy()

    def worth(self) -> Matrix:
        """The squared change in the log-odds, if an input were held at its mean."""
        total, linear, square = self._sum("moments")
        return np.asarray(square - linear**2 / (total + np.finfo(float).tiny))

    def repair(self, weight: Matrix, kept: Units) -> tuple[Matrix, Matrix, Matrix]:
        """Two factors and a bias, for the directions that matter most to the answer."""
        moments = self._sum("given") / self._sum("given")[-1, -1]
        mean = moments[-1, :-1]
        covariance = moments[:-1, :-1] - np.outer(mean, mean)
        lost = np.setdiff1d(np.arange(len(mean)), kept)
        shared = weight[:, lost] @ covariance[np.ix_(lost, kept)]
        exact = np.linalg.solve(_steadied(covariance[np.ix_(kept, kept)]), shared.T).T
        metric = np.linalg.cholesky(_steadied(self._sum("slopes")), upper=True)
        directions = np.linalg.eigh(metric @ exact @ shared.T @ metric.T)[1]
        directions = directions[:, -min(_REPAIR_RANK, len(kept), len(lost)) :]
        up, down = np.linalg.solve(metric, directions), directions.T @ metric @ exact
        bias = weight[:, lost] @ mean[lost] - up @ down @ mean[kept]
        # Factors of one size train at one speed, and fit half precision.
        balance = np.sqrt(np.linalg.norm(down, axis=1) / np.linalg.norm(up, axis=0)).clip(1e-12)
        return up * balance, down / balance[:, None], bias


def slim(learner: Learner, recipe: Recipe, questions: Sequence[Question]) -> Tensors:
    """The adapter of the cut detector. `learner` is of no use afterwards."""
    adapter, network = learner.adapter(), learner.network.eval()
    watched = {
        (index, part): _Watched(layer.get_submodule(part))
        for index, layer in enumerate(network.bert.encoder.layer)
        for part in _LISTED_AS
    }
    for name, weight in network.named_parameters():
        weight.requires_grad_("embeddings.LayerNorm" in name)
    for batch in tqdm(loop.batched(questions, _BATCH_SIZE), unit="step", mininterval=2):
        learner.log_odds(batch).sum().backward()

    worth = {place: each.worth() for place, each in watched.items()}
    kept = _heads(worth, recipe.heads, network.heads) | _neurons(worth, recipe.neurons)
    kept = {place: units for place, units in kept.items() if len(units) < len(worth[place])}
    listed = {_name(i, _LISTED_AS[part]): u.astype(np.int16) for (i, part), u in kept.items()}
    cut = {name: slimmed(name, tensor, listed) for name, tensor in adapter.items()}
    for place, units in kept.items():
        name, bias_name = f"{_name(*place)}.weight", f"{_name(*place)}.bias"
        whole = merged_weights(learner.folder, recipe.layers, adapter, [name])[name]
        up, down, bias = watched[place].repair(whole.astype(np.float64), units)
        cut[bias_name] = cut[bias_name] + bias
        if name in cut:
            cut[name] = cut[name] + up @ down
        else:
            cut[f"{name}.lora_B"] = np.hstack([cut[f"{name}.lora_B"], up])
            cut[f"{name}.lora_A"] = np.vstack([cut[f"{name}.lora_A"], down])
    return {name: np.ascontiguousarray(each, np.float16) for name, each in cut.items()} | listed


def _heads(
    worth: dict[tuple[int, str], Matrix], keep: int | None, count: int
) -> dict[tuple[int, str], Units]:
    """Every layer keeps as many, since their keys and values share one memory."""
    _check(keep, count)
    channels = {place: each.reshape(count, -1) for place, each in worth.items() if _HEADS in place}
    return {
        place: np.arange(each.size).reshape(count, -1)[_best(each.sum(axis=1), keep)].ravel()
        for place, each in channels.items()
    }


def _neurons(
    worth: dict[tuple[int, str], Matrix], keep: int | None
) -> dict[tuple[int, str], Units]:
    """The layers compete for them. The last keeps all, since it computes a single token."""
    *layers, _ = (place for place in worth if _NEURONS in place)
    if not keep or not layers:
        return {}
    size = len(worth[layers[0]])
    _check(keep, size)
    winners = _best(np.concatenate([worth[place] for place in layers]), keep * len(layers))
    # 64 of BERT's 3,072, since matrix kernels work in blocks.
    step = max(size // 48, 1)
    counts = np.bincount(winners // size, minlength=len(layers))
    return {
        place: _best(worth[place], min(max(round(count / step), 1) * step, size))
        for place, count in zip(layers, counts.tolist(), strict=True)
    }


def _check(keep: int | None, count: int) -> None:
    if keep and keep > count:
        raise SetupError(f"A layer cannot keep {keep} of its {count} units.")


def _best(worth: Matrix, keep: int | None) -> Units:
    return np.sort(np.argsort(-worth)[:keep])


def _steadied(square: Matrix) -> NDArray[Any]:
    return square + np.eye(len(square)) * _RIDGE * np.trace(square) / len(square)


def _name(layer: int, part: str) -> str:
    return f"bert.encoder.layer.{layer}.{part}"
