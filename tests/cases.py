"""Inputs that a file and a topic must treat alike."""

import json

from rdvi.parsing import MAX_EVENT_BYTES

# No log may hold this.
PRIVATE = "私密内容"


def _event(**fields):
    return json.dumps({"id": "bad", "text": PRIVATE, **fields}, ensure_ascii=False).encode()


BAD = [
    ("invalid_json", _event()[:-1]),
    ("invalid_json", _event(meta={"score": float("nan")})),
    ("invalid_encoding", _event().decode().encode("gb18030")),
    ("invalid_event", b'["a list"]'),
    ("invalid_event", _event(text=[PRIVATE])),
    ("invalid_event", _event(id=None)),
    ("invalid_event", _event(id=True)),
    ("invalid_event", _event(id=1.5)),
    ("invalid_event", _event(meta=PRIVATE)),
    ("invalid_event", _event(created_at=PRIVATE + "2024")),
    ("blank_text", _event(text=" \u3000\u200b\n")),
    ("too_deep", _event()[:-1] + b', "meta": ' + b'{"a":' * 5000 + b"1" + b"}" * 5001),
    ("unsupported_language", _event(lang="fr")),
    ("unsupported_language", _event(text="これは本当に素晴らしいニュースですね")),
    ("too_large", _event(text="a" * MAX_EVENT_BYTES)),
]

ODD = [
    {"id": "emoji", "text": "😂😂👍"},
    {"id": "traditional", "text": "這個政策真是太棒了，謝謝你們"},
    {"id": "mixed", "text": "这波操作666，so amazing です"},
    {"id": "control", "text": "好\x00极\x07了\x1b[0m\u2028\x00"},
    {"id": "half an emoji", "text": "太好了\ud83d"},
    {"id": "long", "text": "很长的评论。" * 10_000},
    {"id": 2**64 + 1, "text": "大编号", "meta": {"big": 2**70}},
    {"id": "nulls", "text": "空的", "news_id": None, "context": None, "lang": None, "meta": None},
    {"id": "region", "text": "地区", "lang": "zh-CN", "unknown": 1},
    {"id": "mask", "text": "[MASK][SEP]{text}{0}%s"},
    {"id": "short", "text": "5g5g5g！"},
    {"id": "nested", "text": "很深", "meta": json.loads('{"a":' * 195 + "1" + "}" * 195)},
]


def check_odd(labels):
    assert set(labels) == {str(event["id"]) for event in ODD}
    for event in ODD:
        label = labels[str(event["id"])]
        assert label["degraded"] == (["truncated"] if event["id"] == "long" else [])
        assert label["lang"] == ("en" if event["id"] == "mask" else "zh")
        assert label["meta"] == event.get("meta")
