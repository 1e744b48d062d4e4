import random
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import BertConfig, BertModel

from rdvi import verbalizer
from rdvi.errors import SetupError
from rdvi.models.blocks import Block
from rdvi.models.bundle import Bundle
from rdvi.models.engines import DetectorEngine, Hardware, RankerEngine
from rdvi.models.memory import BlockMemory
from rdvi.models.network import Network
from rdvi.models.prepare import prepare
from rdvi.models.tokens import Vocabulary
from rdvi.models.weights import verified_base
from rdvi.prompt import Prompter, Question
from scripts.worker import example_values

TEXTS = example_values("comments.jsonl", "text")
QUESTIONS = [
    Question(text, context, knowledge)
    for text in TEXTS
    for context in ("", *example_values("news.jsonl", "title")[:1])
    for knowledge in ((), tuple(example_values("notes.jsonl", "text")[1:2]))
]


@pytest.fixture(scope="module")
def bundle(bundles):
    return bundles["zh"]


@pytest.fixture(scope="module")
def vocabulary(bundle):
    return Vocabulary(verified_base(bundle), bundle.manifest.base)


def plain_bert(bundle, role):
    """transformers' own forward pass over the bundle's weights, and the head."""
    network = Network.load(bundle, role, verified_base(bundle))
    bert = BertModel(BertConfig(**network.bert.config.to_dict()), add_pooling_layer=False)
    bert.load_state_dict(network.bert.state_dict())
    return bert.eval(), network.head


@pytest.fixture(scope="module")
@torch.inference_mode()
def plain_probabilities(bundle, vocabulary):
    """Each prompt as one sequence in float32, under the one-way mask."""
    bert, head = plain_bert(bundle, "detector")
    logits = []
    for prompt in map(Prompter(bundle.detector.template, vocabulary).fill, QUESTIONS):
        tokens = [
            (token, block.first_position + offset, block.token_type, number)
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


def test_int8_probabilities_match_the_plain_torch_model(models, plain_probabilities):
    errors = abs(probabilities(models.detector("zh"), QUESTIONS) - plain_probabilities)
    assert np.ptp(plain_probabilities) > 0.4
    assert errors.mean() < 0.015
    assert errors.max() < 0.08


def test_the_half_precision_engine_matches_the_plain_torch_model(bundle, plain_probabilities):
    engine = DetectorEngine(bundle, Hardware("cuda" if torch.cuda.is_available() else "cpu", 16))
    assert probabilities(engine, QUESTIONS) == pytest.approx(plain_probabilities, abs=0.005)


@pytest.mark.parametrize("device", [None, "cpu"], ids=["int8", "half precision"])
@torch.inference_mode()
def test_sentence_vectors_match_the_plain_torch_model(bundle, vocabulary, device):
    bert, head = plain_bert(bundle, "ranker")
    served = RankerEngine(bundle, Hardware(device)).encode(TEXTS).rows
    for text, vector in zip(TEXTS, served, strict=True):
        plain = head(bert(torch.tensor([vocabulary.sentence(text, 64).ids]))[0][0].mean(0))
        assert vector @ (plain / plain.norm()).numpy() > 0.99


def test_a_result_does_not_depend_on_its_neighbours_or_on_what_is_cached(bundle, models):
    alone = {each: probabilities(models.detector("zh"), [each])[0] for each in QUESTIONS}
    crowd = [*QUESTIONS, *(Question("!" * n, "?" * n, ("啊" * n,)) for n in (1, 40, 300))]
    random.Random(0).shuffle(crowd)
    forgetful = DetectorEngine(bundle, Hardware(memory_mb=8))
    together = dict(zip(crowd, probabilities(forgetful, crowd), strict=True))
    assert [together[each] for each in QUESTIONS] == pytest.approx(list(alone.values()), abs=1e-5)
    ranker = models.ranker("zh")
    singly = np.concatenate([ranker.encode([text]).rows for text in TEXTS])
    assert ranker.encode(TEXTS).rows == pytest.approx(singly, abs=1e-4)


@given(st.lists(st.sampled_from(["[MASK]", "[SEP]", "{text}", "好", "a ", "\0", "长" * 200])))
def test_a_prompt_has_its_one_mask_whatever_users_type(bundle, vocabulary, parts):
    text, template = "".join(parts), bundle.detector.template
    prompt = Prompter(template, vocabulary).fill(Question(text, text, (text,)))
    ids = [token for block in (prompt.text, *prompt.background) for token in block.ids]
    assert ids.count(vocabulary.mask) == 1
    assert ids[prompt.text.read_at] == vocabulary.mask
    assert len(prompt.text.ids) <= template.text.length
    assert prompt.truncated or "长" not in text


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
        ("manifest.json", b'{"format_version": 2}', "upgrade RDVI"),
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
    with pytest.raises(SetupError, match="needs the exact google-bert/bert-base-chinese"):
        prepare(bundle, "ranker", base=tmp_path)
    (prepare(bundle, "ranker") / "model.data").write_bytes(b"")
    with pytest.raises(SetupError, match="run `rdvi prepare`"):
        prepare(bundle, "ranker")


def test_the_shipped_bundle_is_small(bundle):
    assert max(file.stat().st_size for file in bundle.folder.iterdir()) <= 5_000_000
