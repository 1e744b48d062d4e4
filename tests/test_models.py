import random
import shutil
from itertools import pairwise
from unittest.mock import create_autospec

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention
from transformers import BertConfig, BertModel

from rdvi import verbalizer
from rdvi.errors import SetupError
from rdvi.models import attention
from rdvi.models.blocks import Block, even_runs
from rdvi.models.bundle import Bundle, open_bundles
from rdvi.models.engines import DetectorEngine, Hardware, RankerEngine
from rdvi.models.memory import BlockMemory
from rdvi.models.network import Network
from rdvi.models.prepare import prepare
from rdvi.models.tokens import Vocabulary
from rdvi.models.weights import verified_base
from rdvi.prompt import Prompter, Question
from scripts.worker import example_values

TEXTS = [*example_values("comments", "text"), *example_values("comments", "text", "en")]


@pytest.fixture(scope="module", params=open_bundles())
def bundle(request, bundles):
    return bundles[request.param]


@pytest.fixture(scope="module")
def questions(bundle):
    language = bundle.manifest.language
    return [
        Question(text, context, knowledge)
        for text in example_values("comments", "text", language)
        for context in ("", *example_values("news", "title", language)[:1])
        for knowledge in ((), tuple(example_values("notes", "text", language)[1:2]))
    ]


@pytest.fixture(scope="module")
def vocabulary(bundle):
    return Vocabulary(verified_base(bundle), bundle.manifest.base)


def plain_bert(bundle, role):
    """transformers' own forward pass over the bundle's weights, and the head."""
    layers = getattr(bundle.manifest, role).layers
    network = Network.load(role, verified_base(bundle), layers, bundle.tensors(role))
    bert = BertModel(BertConfig(**network.bert.config.to_dict()), add_pooling_layer=False)
    # Heads and neurons that the bundle left out are zeros here, which add nothing.
    for name, kept in network.bert.state_dict().items():
        bert.get_parameter(name).data.zero_()[tuple(map(slice, kept.shape))] = kept
    return bert.eval(), network.head


@pytest.fixture(scope="module")
@torch.inference_mode()
def plain_probabilities(bundle, vocabulary, questions):
    """Each prompt as one sequence in float32, under the one-way mask."""
    bert, head = plain_bert(bundle, "detector")
    logits = []
    for prompt in Prompter(bundle.detector.template, vocabulary).fill(questions):
        tokens = [
            (token, block.first_position + offset, int(block.typed_from == 0), number)
            for number, block in enumerate([prompt.text, *prompt.background])
            for offset, token in enumerate(block.ids)
        ]
        ids, positions, types, owners = torch.tensor(tokens).T[:, None]
        visible = (owners == owners.T) | (owners.T == 0)
        mask = torch.zeros(visible.shape).masked_fill(~visible, -torch.inf)[None, None]
        hidden = bert(ids, attention_mask=mask, token_type_ids=types, position_ids=positions)[0]
        logits.append(head(hidden[ids == vocabulary.mask]))
    odds = verbalizer.log_odds(torch.cat(logits).numpy(), bundle.detector.verbalizer)
    return verbalizer.probability(odds, bundle.detector.calibration)


def probabilities(engine, questions):
    return np.array([verdict.probability for verdict in engine.detect(questions)])


def test_int8_probabilities_match_the_plain_torch_model(
    bundle, models, questions, plain_probabilities
):
    engine = models.detector(bundle.manifest.language)
    errors = abs(probabilities(engine, questions) - plain_probabilities)
    assert np.ptp(plain_probabilities) > 0.4
    assert errors.mean() < {"zh": 0.015, "en": 0.025}[bundle.manifest.language]
    assert errors.max() < 0.08


def test_the_half_precision_engine_matches_the_plain_torch_model(
    bundle, questions, plain_probabilities
):
    engine = DetectorEngine(bundle, Hardware("cuda" if torch.cuda.is_available() else "cpu", 16))
    assert probabilities(engine, questions) == pytest.approx(plain_probabilities, abs=0.005)


def attend_block_by_block(query, key, value, cu_seq_q, cu_seq_k, max_q, max_k):
    """What FlashAttention asks for and computes. Its kernel runs only on a GPU."""
    assert {each.dtype for each in (query, key, value)} == {torch.half}
    assert {each.stride(-1) for each in (query, key, value, cu_seq_q, cu_seq_k)} == {1}
    assert cu_seq_q.dtype == cu_seq_k.dtype == torch.int32
    assert (cu_seq_q[-1], cu_seq_k[-1]) == (len(query), len(key))
    assert (cu_seq_q.diff().max(), cu_seq_k.diff().max()) == (max_q, max_k)
    q, k, v = (each.float().transpose(0, 1) for each in (query, key, value))
    blocks = zip(pairwise(cu_seq_q.tolist()), pairwise(cu_seq_k.tolist()), strict=True)
    parts = [
        scaled_dot_product_attention(q[:, a:b], k[:, c:d], v[:, c:d]) for (a, b), (c, d) in blocks
    ]
    return torch.cat(parts, 1).transpose(0, 1).half()


def test_the_layout_for_flash_attention_matches_the_plain_torch_model(
    bundle, questions, plain_probabilities, monkeypatch
):
    kernel = create_autospec(attention.varlen_attn, side_effect=attend_block_by_block)
    monkeypatch.setattr(attention, "varlen_attn", kernel)
    monkeypatch.setattr(attention, "_has_flash_attention", lambda _: True)
    engine = DetectorEngine(bundle, Hardware("cpu", 16))
    assert probabilities(engine, questions) == pytest.approx(plain_probabilities, abs=0.005)
    assert kernel.called


@pytest.mark.parametrize("device", [None, "cpu"], ids=["int8", "half precision"])
@torch.inference_mode()
def test_sentence_vectors_match_the_plain_torch_model(bundle, vocabulary, device):
    bert, head = plain_bert(bundle, "ranker")
    served = RankerEngine(bundle, Hardware(device)).encode(TEXTS).rows
    for text, vector in zip(TEXTS, served, strict=True):
        (block,) = vocabulary.sentences([text], 64)
        positions = block.first_position + torch.arange(len(block.ids))[None]
        plain = head(bert(torch.tensor([block.ids]), position_ids=positions)[0][0].mean(0))
        assert vector @ (plain / plain.norm()).numpy() > 0.99


def test_a_result_does_not_depend_on_its_neighbours_or_on_what_is_cached(bundle, models, questions):
    language = bundle.manifest.language
    alone = {each: probabilities(models.detector(language), [each])[0] for each in questions}
    crowd = [*questions, *(Question("!" * n, "?" * n, ("啊" * n,)) for n in (1, 40, 300))]
    random.Random(0).shuffle(crowd)
    forgetful = DetectorEngine(bundle, Hardware(memory_mb=8))
    together = dict(zip(crowd, probabilities(forgetful, crowd), strict=True))
    assert [together[each] for each in questions] == pytest.approx(list(alone.values()), abs=1e-5)
    ranker = models.ranker(language)
    singly = np.concatenate([ranker.encode([text]).rows for text in TEXTS])
    assert ranker.encode(TEXTS).rows == pytest.approx(singly, abs=1e-4)


@given(
    st.lists(st.sampled_from(["[MASK]", "<mask>", "[SEP]", "{text}", "好", "a ", "\0", "长" * 200]))
)
def test_a_prompt_has_its_one_mask_whatever_users_type(bundle, vocabulary, parts):
    text, template = "".join(parts), bundle.detector.template
    (prompt,) = Prompter(template, vocabulary).fill([Question(text, text, (text,))])
    ids = [token for block in (prompt.text, *prompt.background) for token in block.ids]
    assert ids.count(vocabulary.mask) == 1
    assert ids[prompt.text.read_at] == vocabulary.mask
    assert len(prompt.text.ids) <= template.text.length
    assert prompt.truncated or "长" not in text


@given(text=st.text(max_size=300), context=st.text(max_size=20))
def test_a_lean_prompt_reads_the_same_text_and_computes_only_one_more_token(
    bundle, vocabulary, text, context
):
    template = bundle.detector.template
    lean, blocks = (
        Prompter(template.model_copy(update={"attention": each}), vocabulary).fill(
            [Question(text, context)]
        )[0]
        for each in ("lean", "blocks")
    )
    cue, *background = lean.background
    (start, *words, end), (*own, mask) = cue.ids, lean.text.ids
    assert (start, *own, *words, mask, end) == blocks.text.ids
    assert lean.text.first_position == blocks.text.first_position + 1
    assert (tuple(background), *lean[2:]) == blocks[1:]


@given(st.lists(st.sets(st.integers(1, 6), max_size=2)))
def test_memory_never_gives_one_row_to_two_blocks(rounds):
    content = {}

    def compute(blocks, rows):
        content.update((row, block) for block, own in zip(blocks, rows, strict=True) for row in own)

    memory = BlockMemory(11, compute)
    for lengths in rounds:
        blocks = [Block((0,) * length) for length in lengths]
        memory.hold(blocks)
        for block in blocks:
            assert [content[row] for row in memory.rows[block]] == [block] * len(block.ids)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("detector.safetensors", b"", "does not match its checksum"),
        ("ranker.onnx", None, "ranker.onnx is missing"),
        ("manifest.json", b"{", "is damaged"),
        ("manifest.json", b'{"format_version": 4}', "upgrade RDVI"),
    ],
)
def test_a_damaged_bundle_is_an_error_that_names_the_cause(bundle, tmp_path, file, content, cause):
    copy = shutil.copytree(bundle.folder, tmp_path / "copy")
    (copy / file).unlink()
    if content is not None:
        (copy / file).write_bytes(content)
    with pytest.raises(SetupError, match=cause):
        Bundle.open(copy)


def test_a_wrong_base_model_or_a_damaged_cache_is_an_error(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("RDVI_CACHE", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(SetupError, match=f"needs the exact {bundle.manifest.base.name}"):
        prepare(bundle, "ranker", base=tmp_path)
    (prepare(bundle, "ranker") / "model.data").write_bytes(b"")
    with pytest.raises(SetupError, match="run `rdvi prepare`"):
        prepare(bundle, "ranker")


@given(st.lists(st.integers(1, 192), max_size=60), st.integers(1, 8))
def test_runs_cover_the_blocks_and_none_is_a_block_over_its_share(sizes, cores):
    parts = even_runs([Block((0,) * size) for size in sizes], 256, cores)
    assert [index for part in parts for index in range(len(sizes))[part]] == list(range(len(sizes)))
    for part in parts:
        assert 0 < sum(sizes[part]) <= min(256, sum(sizes) / cores) + max(sizes)


def test_the_shipped_bundle_is_small(bundle):
    assert max(file.stat().st_size for file in bundle.folder.iterdir()) <= 5_000_000
