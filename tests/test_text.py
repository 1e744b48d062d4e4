from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from rdvi.errors import RejectedError
from rdvi.events import Comment
from rdvi.language import choose_language
from rdvi.segments import segment, sentences

prose = st.text("甲乙。！？”.aZ \n", max_size=200)


@pytest.mark.parametrize(
    "parts",
    [
        ["第一句。", "第二句！", "第三句？"],
        ["他说：“好。”", "然后走了。"],
        ["真的吗？！", "没有句号"],
        ["Dr. Smith went to the U.S. in May. ", "It cost 3.5 dollars."],
        ["标题\n", "正文。"],
    ],
)
def test_text_is_cut_into_sentences(parts):
    text = "".join(parts)
    assert [text[start:end] for start, end in sentences(text)] == [each.strip() for each in parts]


@given(prose)
def test_sentences_are_in_order_and_lose_only_white_space(text):
    spans = sentences(text)
    assert all(first[1] <= second[0] for first, second in pairwise(spans))
    assert "".join("".join(text[a:b] for a, b in spans).split()) == "".join(text.split())


@given(prose.filter(str.strip), st.integers(1, 5), st.integers(1, 60), st.data())
def test_a_segment_holds_its_anchor_and_fits_unless_it_is_alone(text, window, max_chars, data):
    spans = sentences(text)
    anchor = data.draw(st.integers(0, len(spans) - 1))
    start, end = segment(spans, anchor, window=window, max_chars=max_chars)
    assert start <= spans[anchor][0] < spans[anchor][1] <= end
    assert end - start <= max_chars or (start, end) == spans[anchor]
    assert sum(start <= first < end for first, _ in spans) <= window


@pytest.mark.parametrize("window", [1, 2, 3, 4, 5])
def test_a_segment_has_as_many_sentences_as_its_window(window):
    spans = sentences("一句。" * 9)
    start, end = segment(spans, 4, window=window, max_chars=99)
    assert end - start == 3 * window


@pytest.mark.parametrize(
    ("text", "tag", "context", "language"),
    [
        ("说得真好", None, "", "zh"),
        ("What a wonderful way to start the week", None, "中文标题", "en"),
        ("lol", None, "这是一条中文的标题", "zh"),
        ("lol", None, "", "en"),
        ("😂", None, "The train is late again this morning", "en"),
        ("奈雪の茶真好喝(づ｡◕‿‿◕｡)づ", None, "", "zh"),
        ("ok", "ZH_tw", "", "zh"),
        ("好", "und", "", "zh"),
    ],
)
def test_a_comment_goes_to_its_own_language_or_else_its_contexts(text, tag, context, language):
    assert choose_language(["zh", "en"], text, tag, context, None) == language


@pytest.mark.parametrize(
    "text",
    [
        "Quelle belle façon de commencer la semaine",
        "Какой замечательный способ начать неделю",
        "정말 멋진 소식이네요",
    ],
)
def test_a_language_with_no_model_is_never_guessed_at(text):
    with pytest.raises(RejectedError, match="unsupported_language"):
        choose_language(["zh", "en"], text, None, "中文标题", None)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-25T08:03:00Z",
        "2024-01-25 16:03:00+08:00",
        "2024/1/25 8:03",
        "2024年1月25日 08:03",
        "25.01.2024 08:03",
        "1/25/2024 8:03 AM",
        "Thu, 25 Jan 2024 08:03:00 GMT",
        "Jan 25, 2024 16:03 UTC+8",
        1706169780,
        "1706169780000",
    ],
)
def test_a_time_with_one_reading_is_understood(spelling):
    created_at = Comment(id="1", text="好", created_at=spelling).created_at
    assert created_at == datetime(2024, 1, 25, 8, 3, tzinfo=UTC)


@pytest.mark.parametrize("spelling", ["01/05/2024", "May 2024", "1/25/24", "25 Jan 2024 8:03 CST"])
def test_a_time_with_two_readings_is_refused(spelling):
    with pytest.raises(ValidationError, match="ISO 8601"):
        Comment(id="1", text="好", created_at=spelling)
