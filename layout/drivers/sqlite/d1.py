"""Cloudflare's REST API for D1, through httpx."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import httpx

from layout.drivers.connection import Connection, Parameters, Row

Query = tuple[str, Parameters]


class Result(NamedTuple):
    columns: list[str]
    rows: list[Row]
    changes: int


class RequestError(Exception):
    """`status` is None if no answer came that could be read, so the batch may have run."""

    def __init__(self, problem: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(problem)
        self.status, self.retry_after = status, retry_after


class Adapter(Connection):
    __slots__ = ("_token", "_url")

    engine = "sqlite"
    placeholder = "?"
    Error = RequestError
    opens_scratch = "sqlite3"

    def __init__(self, url: str, token: str, timeout: float) -> None:
        super().__init__(
            httpx.Client(headers={"Authorization": f"Bearer {token}"}, timeout=timeout)
        )
        self._url, self._token = url, token

    def batch(self, queries: Sequence[Query]) -> list[Result]:
        """One request. The API takes only text as parameters."""
        body = [{"sql": sql, "params": list(map(str, parameters))} for sql, parameters in queries]
        try:
            response = self.raw.post(self._url, json={"batch": body})
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise RequestError(self._hiding(f"no answer: {error!r}")) from None
        try:
            reply = response.json()
            if not (response.is_success and reply["success"]):
                words = "; ".join(str(each["message"]) for each in reply["errors"])
                raise self._failure(response, words)
            # Each statement has an answer, and has its own word on whether it succeeded.
            answers = [each for each in reply["result"] if each.get("success", True)]
            return [_result(each) for each, _ in zip(answers, queries, strict=True)]
        except (ValueError, LookupError, TypeError, AttributeError):
            if response.is_success:
                raise RequestError("the answer is not one of D1's, or is incomplete") from None
            raise self._failure(response, "") from None

    def _failure(self, response: httpx.Response, words: str) -> RequestError:
        seconds = response.headers.get("Retry-After", "")
        return RequestError(
            self._hiding(words or response.reason_phrase),
            response.status_code,
            float(seconds) if seconds.isdecimal() else 0,
        )

    def _hiding(self, text: str) -> str:
        """A server, or a proxy before it, may quote the request."""
        return text.replace(self._token, "***")

    def execute(self, sql: str, parameters: Parameters = ()) -> list[Row]:
        return self.batch([(sql, parameters)])[0].rows

    def execute_many(self, sql: str, rows: Iterable[Parameters]) -> int:
        return sum(result.changes for result in self.batch([(sql, row) for row in rows]))

    @property
    def in_transaction(self) -> bool:
        return False

    @property
    def label(self) -> str:
        return httpx.URL(self._url).path

    def plain(self) -> AbstractContextManager[object]:
        return nullcontext()

    @staticmethod
    def code_of(error: BaseException) -> str | None:
        """SQLite's name for the error. It ends the message, whatever the HTTP status is."""
        names = re.findall(r"(?:^|: )(SQLITE_[A-Z]+)", str(error))
        return names[-1] if names else None


def _result(answer: dict[str, Any]) -> Result:
    found = answer.get("results") or {}
    rows = [tuple(bytes(v) if isinstance(v, list) else v for v in r) for r in found.get("rows", ())]
    return Result(found.get("columns", []), rows, answer.get("meta", {}).get("changes", 0))
