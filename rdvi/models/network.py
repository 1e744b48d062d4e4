"""The one torch model, which is trained, exported to ONNX and run on a GPU.

It keeps its weights in transformers' own BERT modules, and walks them over packed tokens.
RoBERTa has the same modules under other names.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import orjson
import torch
from torch import Tensor, nn
from transformers import BertConfig, BertModel
from transformers.initialization import no_init_weights

from rdvi.models.attention import Memory, PackedAttention, to_device
from rdvi.models.blocks import Packed
from rdvi.models.bundle import Role
from rdvi.models.weights import Tensors, merged_weights

# (layer, queries, keys, values, whether there is one query a block) -> attended values
Attend = Callable[[int, Tensor, Tensor, Tensor, bool], Tensor]


class Network(nn.Module):
    """A ranker gives a vector for each token, a detector the label words' logits for each block."""

    def __init__(self, role: Role, bert: Any, outputs: int) -> None:
        super().__init__()
        self.role = role
        self.bert = bert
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
    def load(cls, role: Role, base: Path, layers: Sequence[int], adapter: Tensors) -> Self:
        fields = orjson.loads((base / "config.json").read_bytes())
        config = BertConfig(**fields | {"num_hidden_layers": len(layers)})
        with no_init_weights():
            bert = BertModel(config, add_pooling_layer=False)
            network = cls(role, bert, len(adapter["head.output.bias"]))
        weights = merged_weights(base, layers, adapter, network.state_dict())
        for name, weight in network.named_parameters():
            weight.data = torch.from_numpy(weights[name])
        # An adapter may keep only some heads and neurons.
        for module in network.modules():
            if isinstance(module, nn.Linear):
                module.out_features, module.in_features = module.weight.shape
        return network.eval()

    @property
    def key_width(self) -> int:
        return int(self.bert.encoder.layer[0].attention.self.key.out_features)

    @property
    def heads(self) -> int:
        return int(self.key_width * self.bert.config.num_attention_heads // self.width)

    def forward(
        self,
        ids: Tensor,
        positions: Tensor,
        token_types: Tensor,
        reads: Tensor | None,
        attend: Attend,
    ) -> tuple[Tensor, list[Tensor]]:
        """The last states, at `reads` or everywhere, and each layer's keys and values in turn."""
        embeddings = self.bert.embeddings
        hidden = embeddings.word_embeddings(ids) + embeddings.position_embeddings(positions)
        hidden = hidden + embeddings.token_type_embeddings(token_types)
        hidden = embeddings.dropout(embeddings.LayerNorm(hidden))
        remembered = []
        for index, layer in enumerate(self.bert.encoder.layer):
            project = layer.attention.self
            keys, values = project.key(hidden), project.value(hidden)
            remembered += [keys, values]
            only_reads = reads is not None and index == self.depth - 1
            if only_reads:
                hidden = hidden.index_select(0, reads)
            attended = attend(index, project.query(hidden), keys, values, only_reads)
            hidden = layer.attention.output(attended, hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return hidden, remembered

    def run(
        self, packed: Packed, memory: Memory | None = None, *, every_token: bool = False
    ) -> tuple[Tensor, list[Tensor]]:
        """`forward`, from the host's arrays."""
        device = self.bert.embeddings.word_embeddings.weight.device
        inputs = (packed.ids, packed.positions, packed.token_types, packed.reads)
        ids, positions, token_types, reads = to_device(inputs, device)
        attend = PackedAttention(packed, memory, self.heads, device)
        everywhere = every_token or self.role == "ranker"
        return self.forward(ids, positions, token_types, None if everywhere else reads, attend)
