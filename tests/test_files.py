import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rdvi.errors import RejectedError, SetupError
from rdvi.events import Comment, News
from rdvi.files import EventFile
from rdvi.parsing import MAX_EVENT_BYTES, Parser
from rdvi.stories import Story, StoryTable

CLEAN = [Comment(id="1", text="好，很好", news_id="7"), Comment(id="2", text='他说"行",\n真的')]
CSV = 'id,text,news_id\n1,好，很好,7\n2,"他说""行"",\n真的",\n'
JSON_LINES = "".join(each.model_dump_json() + "\n" for each in CLEAN)


def rows(content, encoding="utf-8", mapping=()):
    data = content if isinstance(content, bytes) else content.encode(encoding)
    return list(EventFile(io.BytesIO(data), "-", Parser(Comment, mapping), encoding))


def outcomes(content):
    return [
        (
            row.source.line,
            row.event.reason if isinstance(row.event, RejectedError) else row.event.id,
        )
        for row in rows(content)
    ]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CSV, "utf-8"),
        (CSV, "gb18030"),
        (CSV, "utf-16"),
        ("\ufeff" + CSV.replace("7\n", "7\r\n"), "utf-8"),
        ("Comments, January\n,,\n" + CSV + ",,\n\n", "utf-8"),
        (CSV.replace("id,text,news_id", " ID , Text,News ID,"), "utf-8"),
        ('sep=;\nid;text;news_id\n1;好，很好;7\n2;"他说""行"",\n真的"', "utf-8"),
        ('id\ttext\tnews_id\r1\t好，很好\t7\r2\t"他说""行"",\n真的"\t\r', "utf-8"),
        (JSON_LINES, "gb18030"),
        ("\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"), "utf-8"),
        (JSON_LINES.replace('"id"', '"ID"').replace('"news_id"', '"News_ID"'), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content, encoding):
    assert [row.event for row in rows(content, encoding)] == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CSV.encode("utf-16"), "--encoding utf-16"),
        (b"PK\x03\x04rest", "workbook"),
        (b'[{"id": 1, "text": "a"}]', "one JSON document"),
        (b"number,body\n1,a\n", "columns id and text"),
        (b"id,text,TEXT\n1,a,b\n", "more than one column"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, cause):
    with pytest.raises(SetupError, match=cause):
        rows(content)


def test_ids_that_were_saved_as_floats_still_meet_their_story():
    found = rows("id,news_id,text\n1.0,7.0,a\n1.10,,b\n")
    assert [(row.event.id, row.event.news_id) for row in found] == [("1", "7"), ("1.10", None)]


def test_a_bad_row_costs_only_itself():
    content = 'id,text\n1,"never closed\n2,fine\n3,a,b\n1.2E+18,rounded\n5,"fine"\n'
    assert outcomes(content) == [
        (2, "invalid_csv"),
        (3, "2"),
        (4, "invalid_csv"),
        (5, "invalid_event"),
        (6, "5"),
    ]


@pytest.mark.parametrize(
    "shape", ["id,text\n1,%s\n2,b\n", '\n{"id":1,"text":"%s"}\n{"id":2,"text":"b"}']
)
def test_a_line_past_the_size_limit_is_skipped_to_its_end(shape):
    assert outcomes(shape % ("a" * 3 * MAX_EVENT_BYTES)) == [(2, "too_large"), (3, "2")]


def test_a_platform_keeps_its_own_names_and_nesting():
    mapping = ["id=key", "text=body.parts.0", "news_id=on.story"]
    nested = json.dumps({"key": 1, "body": {"parts": ["好，很好"]}, "on": {"story": 7}, "text": 5})
    for content in (nested, "key,body.parts.0,on.story\n1,好，很好,7"):
        assert [row.event for row in rows(content, mapping=mapping)] == CLEAN[:1]
    with pytest.raises(SetupError, match="FIELD is one of id, text"):
        Parser(Comment, ["txt=body"])


@given(
    st.lists(st.text('好a,;"\n\r\t ', min_size=1).map(str.strip).filter(bool)),
    st.sampled_from(",;\t"),
)
def test_what_a_csv_writer_writes_comes_back(texts, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert [row.event.text for row in rows(file.getvalue())] == texts


@given(st.binary(max_size=40) | st.text('{}[]":,\\ud8ce1 idtx', max_size=40).map(str.encode))
def test_any_bytes_are_an_event_or_a_rejection(value):
    try:
        event = Parser(Comment).from_bytes(b'{"id": 1, "text": "' + value + b'"}')
    except RejectedError as rejection:
        assert rejection.detail
    else:
        assert Comment.model_validate_json(event.model_dump_json()) == event


@pytest.mark.parametrize(
    ("first", "second", "winner"),
    [
        ((200, 1), (100, 2), "first"),
        ((100, 2), (200, 1), "second"),
        ((100, 2), (100, 1), "first"),
        ((None, 1), (100, 2), "second"),
        ((100, 1), (None, 2), "second"),
        ((None, 2), (None, 1), "first"),
        ((None, 0), (None, 0), "second"),
    ],
)
def test_the_later_update_of_a_story_wins_or_else_the_later_record(first, second, winner):
    table = StoryTable()
    for title, (updated_at, recorded_at) in (("first", first), ("second", second)):
        table.add([(Story.of(News(id=1, title=title, updated_at=updated_at), recorded_at), 0)])
    assert table.find(["1"])["1"].title == winner
