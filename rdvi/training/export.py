"""The two files in which a trained network is shipped: its adapter, and a graph without weights."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from safetensors.numpy import save
from torch import Tensor, nn

from rdvi.models.blocks import Block, Packed, pack
from rdvi.models.bundle import Role, checksums
from rdvi.models.kernels import ATTEND, DOMAIN, OPSET
from rdvi.models.network import Network
from rdvi.models.weights import Tensors


def save_network(
    role: Role, base: Path, layers: Sequence[int], adapter: Tensors, folder: Path
) -> dict[str, str]:
    """Returns the files' checksums."""
    names = [f"{role}.safetensors", f"{role}.onnx"]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / names[0]).write_bytes(save(dict(adapter)))
    onnx.save(_export(Network.load(role, base, layers, adapter)), folder / names[1])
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

        detector = self.network.role == "detector"
        states, remembered = self.network(
            ids, positions, token_types, reads if detector else None, attend
        )
        return [self.network.head(states), *(remembered if detector else ())]


def _export(network: Network) -> onnx.ModelProto:
    planes = range(2 * network.depth)
    example = pack([Block((1, 2, 3)), Block((4, 5, 6, 7))], [np.arange(4), np.arange(5)])
    inputs = [torch.from_numpy(each) for each in example]
    memory = [torch.zeros(11, network.key_width, dtype=torch.half) for _ in planes]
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
