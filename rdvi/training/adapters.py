"""LoRA on a base model's layers, and the two files in which a trained network is shipped."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from peft import LoraConfig, inject_adapter_in_model
from safetensors.torch import save
from torch import Tensor, nn
from transformers import BertModel

from rdvi.errors import SetupError
from rdvi.models.blocks import Block, Packed, pack
from rdvi.models.bundle import checksums
from rdvi.models.kernels import ATTEND, DOMAIN, OPSET
from rdvi.models.network import Network

_LORA_SCALE = 2


def adapt(bert: Any, layers: Sequence[int], rank: int) -> None:
    """Keep some layers of a BERT, and train only LoRA matrices, biases and layer norms."""
    depth = len(bert.encoder.layer)
    if not all(0 <= index < depth for index in layers) or len(set(layers)) < len(layers):
        raise SetupError(f"Layers must be distinct and from 0 to {depth - 1}, not {list(layers)}.")
    bert.encoder.layer = nn.ModuleList(bert.encoder.layer[index] for index in layers)
    bert.config.num_hidden_layers = len(layers)
    bert.pooler = None
    linear = ["query", "key", "value", "dense"]
    config = LoraConfig(r=rank, lora_alpha=_LORA_SCALE * rank, target_modules=linear)
    inject_adapter_in_model(config, bert)
    for name, weight in bert.named_parameters():
        weight.requires_grad |= "LayerNorm" in name or name.endswith(".bias")


def save_network(network: Network, folder: Path) -> dict[str, str]:
    """Write the trained weights and the graph, and return their checksums."""
    tensors = {}
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            scale = _LORA_SCALE if ".lora_B." in name else 1
            stored = name.replace(".base_layer.", ".").removesuffix(".default.weight")
            tensors[stored.replace(".lora_", ".weight.lora_")] = (weight * scale).half().cpu()
    names = [f"{network.role}.safetensors", f"{network.role}.onnx"]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / names[0]).write_bytes(save(tensors))
    bert = BertModel(network.bert.config, add_pooling_layer=False)
    outputs = len(tensors["head.output.bias"])
    onnx.save(_export(Network(network.role, bert, outputs)), folder / names[1])
    return checksums(folder, names)


class _Exported(nn.Module):
    """The network with flat inputs, and with attention as a node that `prepare` fills in."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Sequence[Tensor], memory: Sequence[Tensor]) -> list[Tensor]:
        ids, positions, token_types, bounds, reads, read_bounds, *memory_layout = inputs

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor, few: bool) -> Tensor:
            own = (queries, read_bounds if few else bounds, keys, values, bounds)
            return torch.onnx.ops.symbolic(
                f"{DOMAIN}::{ATTEND}",
                (*own, *memory[2 * layer : 2 * layer + 2], *memory_layout),
                {"heads": self.network.heads},
                dtype=queries.dtype,
                shape=queries.shape,
                version=1,
            )

        output, remembered = self.network(ids, positions, token_types, reads, attend)
        return [output, *remembered] if self.network.role == "detector" else [output]


def _export(network: Network) -> onnx.ModelProto:
    planes = range(2 * network.depth)
    example = pack([Block((1, 2, 3)), Block((4, 5, 6, 7))], [range(4), range(5)])
    inputs = [torch.from_numpy(each) for each in example]
    memory = [torch.zeros(11, network.width, dtype=torch.half) for _ in planes]
    any_length = {0: torch.export.Dim.DYNAMIC}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Exported(network).eval(),
            (inputs, memory),
            input_names=[*Packed._fields, *(f"memory_{plane}" for plane in planes)],
            dynamic_shapes=([any_length] * len(inputs), [any_length] * len(memory)),
            opset_version=OPSET,
            # The optimizer would fold and merge weights, which are placeholders here.
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    _strip(model.graph)
    return model


def _strip(graph: onnx.GraphProto) -> None:
    """Turn weights into inputs, and drop the stack traces, which name the trainer's folders."""
    for weight in graph.initializer:
        graph.input.append(onnx.helper.make_tensor_value_info(weight.name, 1, weight.dims))
    for value in graph.input:
        value.name = value.name.removeprefix("network.")
    for node in graph.node:
        node.input[:] = [name.removeprefix("network.") for name in node.input]
    for part in (graph, *graph.node, *graph.input, *graph.output):
        part.ClearField("metadata_props")
    graph.ClearField("initializer")
    graph.ClearField("value_info")
