"""The CPU's form of an exported graph: int8 linear layers, and attention block by block.

Both work on one token or one block at a time, so a result is the same to the last bit whatever
shares its batch. ONNX Runtime's own dynamic quantization takes one scale from the whole batch.
"""

from collections.abc import Mapping

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, inliner, numpy_helper, parser

DOMAIN = "rdvi"
ATTEND = "Attend"
OPSET = 23

# Without VNNI, x86 adds two uint8 × int8 products in 16 bits, which 8-bit weights can overflow.
_MAX_WEIGHT = 63

_FUNCTIONS = (
    """QuantizeRows (x) => (quantized, scales) {
        last = Constant <value = int64[1] {1}> ()
        middle = Constant <value = uint8 {128}> ()
        step = Constant <value = float {0.007874016}> ()
        tiny = Constant <value = float {1e-12}> ()
        high = ReduceMax <keepdims = 0> (x, last)
        low = ReduceMin <keepdims = 0> (x, last)
        depth = Neg (low)
        reach = Max (high, depth, tiny)
        scale = Mul (reach, step)
        rows = Shape (scale)
        zeros = Expand (middle, rows)
        quantized = QuantizeLinear <axis = 0> (x, scale, zeros)
        scales = Unsqueeze (scale, last)
    }""",
    """Int8Linear (x, row_scales, weight, column_scales, bias) => (y) {
        one = Constant <value = float {1}> ()
        middle = Constant <value = uint8 {128}> ()
        product = com.microsoft.MatMulIntegerToFloat (x, weight, one, column_scales, middle)
        scaled = Mul (product, row_scales)
        y = Add (scaled, bias)
    }""",
    """Attend <heads> (
        queries, query_bounds, keys, values, bounds, memory_keys, memory_values, rows, row_bounds
    ) => (attended) {
        first = Constant <value = int64[1] {0}> ()
        single = Constant <value = int64[1] {1}> ()
        always = Constant <value = bool {1}> ()
        edges = Shape (bounds)
        count = Sub (edges, single)
        blocks = Squeeze (count)
        none = SequenceEmpty <dtype = 1> ()
        parts = Loop (blocks, always, none) <body = block (
            int64 i, bool more, seq(float) done
        ) => (bool still_more, seq(float) now_done) {
            this = Unsqueeze (i, first)
            next = Add (this, single)
            query_start = Gather (query_bounds, this)
            query_end = Gather (query_bounds, next)
            start = Gather (bounds, this)
            end = Gather (bounds, next)
            row_start = Gather (row_bounds, this)
            row_end = Gather (row_bounds, next)
            own_rows = Slice (rows, row_start, row_end)
            stored_keys = Gather (memory_keys, own_rows)
            stored_values = Gather (memory_values, own_rows)
            old_keys = Cast <to = 1> (stored_keys)
            old_values = Cast <to = 1> (stored_values)
            new_keys = Slice (keys, start, end)
            new_values = Slice (values, start, end)
            own_queries = Slice (queries, query_start, query_end)
            all_keys = Concat <axis = 0> (old_keys, new_keys)
            all_values = Concat <axis = 0> (old_values, new_values)
            q = Unsqueeze (own_queries, first)
            k = Unsqueeze (all_keys, first)
            v = Unsqueeze (all_values, first)
            part = Attention <q_num_heads: int = @heads, kv_num_heads: int = @heads> (q, k, v)
            now_done = SequenceInsert (done, part)
            still_more = Identity (more)
        }>
        joined = ConcatFromSequence <axis = 1> (parts)
        attended = Squeeze (joined, first)
    }""",
)


def compile_for_cpu(
    model: onnx.ModelProto, weights: Mapping[str, NDArray[np.float32]]
) -> onnx.ModelProto:
    graph = model.graph
    constants: dict[str, NDArray[np.generic]] = dict(weights)
    nodes = []
    quantized = set()
    for node in graph.node:
        # The head is a sliver of the work, and its rounding would go straight into the result.
        if node.op_type == "Gemm" and node.input[1].startswith("bert."):
            x, weight, bias = node.input
            rows = [f"{x}.uint8", f"{x}.scales"]
            if x not in quantized:
                quantized.add(x)
                nodes.append(helper.make_node("QuantizeRows", [x], rows, domain=DOMAIN))
            constants[weight], constants[f"{weight}.scales"] = _quantize(weights[weight])
            inputs = [*rows, weight, f"{weight}.scales", bias]
            nodes.append(helper.make_node("Int8Linear", inputs, node.output, domain=DOMAIN))
        else:
            nodes.append(node)
    compiled = helper.make_graph(
        nodes,
        graph.name,
        [value for value in graph.input if value.name not in weights],
        graph.output,
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    header = f'<domain: "{DOMAIN}", opset_import: ["": {OPSET}, "com.microsoft": 1]>'
    opsets = {"": OPSET, "com.microsoft": 1, DOMAIN: 1}
    return inliner.inline_local_functions(
        helper.make_model(
            compiled,
            ir_version=model.ir_version,
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
            functions=[parser.parse_function(header + text) for text in _FUNCTIONS],
        )
    )


def _quantize(weight: NDArray[np.float32]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _MAX_WEIGHT
    return np.rint(weight.T / scales).astype(np.int8), scales.astype(np.float32)
