"""What a live wiki has answered, kept on disk so that a restart does not ask again."""

import hashlib
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

import orjson
from cachetools import TLRUCache

from rdvi.errors import SetupError

_MEMORY_BYTES = 16 * 2**20
_DISK_BYTES = 2**30
_WRITES_BETWEEN_SWEEPS = 200


class AnswerCache:
    """Questions are stored as hashes, since a search is a user's text. Processes can share it."""

    def __init__(self, path: Path, wiki: str) -> None:
        self._wiki = wiki
        self._lock = threading.Lock()
        self._writes = 0
        self._recent: TLRUCache[bytes, tuple[float, int, Any], float] = TLRUCache(
            _MEMORY_BYTES, lambda _, entry, __: entry[0], time.time, lambda entry: entry[1] + 200
        )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
            self._db.executescript("""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL;
                CREATE TABLE IF NOT EXISTS answers (key PRIMARY KEY, expires, answer);
                CREATE INDEX IF NOT EXISTS by_expiry ON answers (expires);
            """)
        except (OSError, sqlite3.Error) as error:
            raise SetupError(f"Cannot use {path} as a cache ({error}). See RDVI_CACHE.") from error

    def get(self, *question: str) -> Any:
        """The answer, or None if there is no fresh one."""
        key = self._key(question)
        with self._lock:
            if not (entry := self._recent.get(key)):
                query = "SELECT expires, answer FROM answers WHERE key = ? AND expires > ?"
                if not (row := self._db.execute(query, [key, time.time()]).fetchone()):
                    return None
                entry = self._recent[key] = (row[0], len(row[1]), orjson.loads(row[1]))
        return entry[2]

    def put(self, *question: str, answer: Any, seconds: float) -> None:
        key = self._key(question)
        with self._lock:
            self._recent.pop(key, None)
            row = [key, time.time() + seconds, orjson.dumps(answer)]
            self._db.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", row)
            if self._writes % _WRITES_BETWEEN_SWEEPS == 0:
                self._sweep()
            self._writes += 1

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _sweep(self) -> None:
        self._db.execute("DELETE FROM answers WHERE expires <= ?", [time.time()])
        used = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        while self._db.execute(used).fetchone()[0] > _DISK_BYTES:
            self._db.execute(
                """DELETE FROM answers
                WHERE key IN (SELECT key FROM answers ORDER BY expires LIMIT 500)"""
            )

    def _key(self, question: tuple[str, ...]) -> bytes:
        return hashlib.sha256(orjson.dumps([self._wiki, *question])).digest()[:16]
