"""The one torch model, which is trained, exported to ONNX and run on a GPU.

It keeps its weights in transformers' own BERT modules, and walks them over packed tokens.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import BertConfig, BertModel

from rdvi.models.blocks import Indices, Packed
from rdvi.models.bundle import Bundle, Role
from rdvi.models.weights import merged_weights

# Keys and values of earlier blocks: two planes for each layer, with a row for each token.
Memory = Tensor | Sequence[Tensor]
# (layer, queries, keys, values, whether there is one query a block) -> attended values
Attend = Callable[[int, Tensor, Tensor, Tensor, bool], Tensor]


class Network(nn.Module):
    """A ranker gives a vector for each token, a detector the label words' logits for each block."""

    def __init__(self, role: Role, bert: Any, outputs: int) -> None:
        super().__init__()
        self.role = role
        self.bert = bert
        self.heads: int = bert.config.num_attention_heads
        self.width: int = bert.config.hidden_size
        self.depth = len(bert.encoder.layer)
        steps: OrderedDict[str, nn.Module] = OrderedDict()
        if role == "detector":
            steps["dense"] = nn.Linear(self.width, self.width)
            steps["activation"] = nn.GELU()
            steps["LayerNorm"] = nn.LayerNorm(self.width, eps=bert.config.layer_norm_eps)
        steps["output"] = nn.Linear(self.width, outputs)
        self.head = nn.Sequential(steps)

    @classmethod
    def load(cls, bundle: Bundle, role: Role, base: Path) -> Self:
        config = BertConfig.from_json_file(base / "config.json")
        config.num_hidden_layers = len(bundle.adapter(role).layers)
        with safe_open(bundle.folder / f"{role}.safetensors", "np") as adapter:
            outputs = len(adapter.get_tensor("head.output.bias"))
        network = cls(role, BertModel(config, add_pooling_layer=False), outputs)
        weights = merged_weights(bundle, role, base, network.state_dict())
        network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
        return network.eval()

    def forward(
        self, ids: Tensor, positions: Tensor, token_types: Tensor, reads: Tensor, attend: Attend
    ) -> tuple[Tensor, list[Tensor]]:
        """The output, and each layer's keys and values in turn."""
        embeddings = self.bert.embeddings
        hidden = embeddings.word_embeddings(ids) + embeddings.position_embeddings(positions)
        hidden = hidden + embeddings.token_type_embeddings(token_types)
        hidden = embeddings.dropout(embeddings.LayerNorm(hidden))
        remembered = []
        for index, layer in enumerate(self.bert.encoder.layer):
            project = layer.attention.self
            keys, values = project.key(hidden), project.value(hidden)
            remembered += [keys, values]
            only_reads = self.role == "detector" and index == self.depth - 1
            if only_reads:
                hidden = hidden.index_select(0, reads)
            attended = attend(index, project.query(hidden), keys, values, only_reads)
            hidden = layer.attention.output(attended, hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return self.head(hidden), remembered

    def run(self, packed: Packed, memory: Memory | None = None) -> tuple[Tensor, list[Tensor]]:
        device = self.bert.device
        inputs = (packed.ids, packed.positions, packed.token_types, packed.reads)
        ids, positions, token_types, reads = (torch.from_numpy(each).to(device) for each in inputs)
        attend = _FusedAttention(packed, memory, self.heads, device)
        return self.forward(ids, positions, token_types, reads, attend)


class _FusedAttention:
    """Attention for all blocks in one fused call, the only step for which they are padded.

    The layout is worked out on the host, so the device never has to report a length.
    """

    def __init__(
        self, packed: Packed, memory: Memory | None, heads: int, device: torch.device
    ) -> None:
        own, is_own = _padded(packed.bounds)
        slots, is_remembered = _padded(packed.memory_bounds)
        visible = np.concatenate([is_remembered, is_own], axis=1)[:, None, None, :]
        layout = (own, packed.memory_rows[slots], visible, np.flatnonzero(is_own))
        self._own, self._rows, self._visible, self._unpad = (
            torch.from_numpy(each).to(device) for each in layout
        )
        self._memory = memory
        self._heads = heads

    def __call__(
        self, layer: int, queries: Tensor, keys: Tensor, values: Tensor, only_reads: bool
    ) -> Tensor:
        attended = scaled_dot_product_attention(
            self._split(queries[:, None] if only_reads else _take(queries, self._own)),
            self._seen(keys, 2 * layer),
            self._seen(values, 2 * layer + 1),
            attn_mask=self._visible,
        )
        attended = attended.transpose(1, 2).reshape(-1, queries.shape[-1])
        return attended if only_reads else attended.index_select(0, self._unpad)

    def _seen(self, fresh: Tensor, plane: int) -> Tensor:
        seen = _take(fresh, self._own)
        if self._memory is not None:
            seen = torch.cat([_take(self._memory[plane], self._rows).to(seen.dtype), seen], dim=1)
        return self._split(seen)

    def _split(self, padded: Tensor) -> Tensor:
        return padded.reshape(*padded.shape[:2], self._heads, -1).transpose(1, 2)


def _take(rows: Tensor, indices: Tensor) -> Tensor:
    """`rows[indices]`, whose gradient is several times slower to compute."""
    return rows.index_select(0, indices.flatten()).reshape(*indices.shape, rows.shape[-1])


def _padded(bounds: Indices) -> tuple[Indices, np.ndarray[Any, np.dtype[np.bool_]]]:
    """One row of indices for each block, and which of them are real."""
    indices = bounds[:-1, None] + np.arange(np.diff(bounds).max())
    real = indices < bounds[1:, None]
    return np.where(real, indices, 0), real
