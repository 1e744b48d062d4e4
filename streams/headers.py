"""Reading past a header whose name is not UTF-8.

A broker accepts one, but aiokafka then fails on every fetch of its batch, for good.
"""

from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.record import default_records, memory_records, util


class _LenientBytes(bytearray):
    def __getitem__(self, where: Any) -> Any:
        part = super().__getitem__(where)
        return _LenientBytes(part) if isinstance(where, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _LenientBatch(default_records._DefaultRecordBatchPy):  # type: ignore[misc]
    _buffer: bytearray

    def _maybe_uncompress(self) -> None:
        super()._maybe_uncompress()
        self._buffer = _LenientBytes(self._buffer)

    def _read_msg(self) -> Any:
        # The compiled reader of numbers takes no subclass of bytearray.
        return super()._read_msg(util.decode_varint_py)


def _batch(buffer: memoryview) -> Any:
    """The compiled reader is tried first, since it is many times as fast."""
    try:
        for _ in default_records.DefaultRecordBatch(buffer):
            pass
    except UnicodeDecodeError:
        return _LenientBatch(buffer)
    return default_records.DefaultRecordBatch(buffer)


def tolerate_bad_header_names() -> None:
    fetcher.MemoryRecords = memory_records._MemoryRecordsPy
    memory_records.DefaultRecordBatch = _batch
