"""One statement on one connection, through SQLAlchemy Core. All of this blocks."""

import contextlib
import math
import re
import threading
from datetime import date, time
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from matrix.kinds.drivers.sql.dialects import DIALECTS, Dialect, Sqlite
from matrix.kinds.drivers.sql.statement import Statement
from matrix.language.errors import Inconclusive
from matrix.language.values import BODY_LIMIT, WrittenFloat, WrittenInt, exact, read_float, to_json


def _as_json(value: Any, marks_bytes: bool) -> Any:
    if isinstance(value, Decimal) and value.is_finite():
        digits = format(value, "f")
        return int(digits) if "." not in digits and len(digits) < 1000 else read_float(digits)
    if isinstance(value, float) and not isinstance(value, WrittenFloat):
        return value if math.isfinite(value) else str(Decimal(value))
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return {"bytes": value.hex()} if marks_bytes else value.hex()
    if isinstance(value, list | tuple):
        return [_as_json(item, marks_bytes) for item in value]
    if isinstance(value, dict):
        return {key: _as_json(item, marks_bytes) for key, item in value.items()}
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _as_parameter(value: Any, dialect: Dialect) -> Any:
    if isinstance(value, WrittenInt):
        return int(value)
    if isinstance(value, float):
        return float(value) if isinstance(dialect, Sqlite) else exact(value)
    return to_json(value) if isinstance(value, list | dict) else value


def _clause(statement: Statement, dialect: Dialect) -> str:
    """A value bound inside quotes would end them, so there a colon is only a colon. `:name::type` is a cast."""

    def respell(found: re.Match[str]) -> str:
        if found["name"]:
            return f"{found[0]} "
        return re.sub(r"(?<![:\w\\]):(?=\w+(?![:\w]))", r"\\:", found[0])

    parts = re.compile(dialect.literal + r"|(?<![:\w\\]):(?P<name>\w+)(?=::)", re.DOTALL)
    clause = parts.sub(respell, statement.query)
    wanted = sa.text(clause).compile().params.keys()
    if missing := wanted - statement.params.keys():
        raise Inconclusive(f"the query has :{min(missing)}, which `params` lacks")
    if unused := statement.params.keys() - wanted:
        raise Inconclusive(f"`params` has `{min(unused)}`, but the query has no :{min(unused)} outside quotes")
    return clause


def _rows(result: sa.CursorResult[Any], marks_bytes: bool) -> list[dict[str, Any]]:
    names = list(result.keys())
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Inconclusive(f"two columns are named `{repeated[0]}`, and one would hide the other; rename one with AS")
    rows, size = [], 0
    for batch in result.partitions(100):
        converted = [_as_json(dict(zip(names, row, strict=True)), marks_bytes) for row in batch]
        size += len(to_json(converted))
        if size > BODY_LIMIT:
            raise Inconclusive("the rows are larger than the limit of 32 MiB")
        rows += converted
    return rows


class Execution:
    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._raw: Any = None
        self._stopping, self._done = threading.Event(), threading.Event()
        self._closing = threading.Lock()
        try:
            url = sa.make_url(statement.url)
            if url.get_backend_name() not in DIALECTS or "@" in (url.host or ""):
                raise ValueError
            self._dialect = DIALECTS[url.get_backend_name()]
            self._engine = self._dialect.engine(url.set(drivername=self._dialect.driver), statement)
        except ImportError:
            install = f"pip install 'release-matrix[{self._dialect.extra}]'"
            raise Inconclusive(f"its driver is not installed: {install}") from None
        except (sa.exc.ArgumentError, ValueError):  # their messages quote the URL
            forms = "sqlite:///PATH, postgresql://… or mysql://…"
            raise Inconclusive(f"its URL must be {forms}, with any `@` in a password written %40") from None
        self._clause = _clause(statement, self._dialect)

    def run(self) -> list[dict[str, Any]]:
        try:
            with self._engine.connect() as connection:
                self._raw = connection.connection.driver_connection
                try:
                    return self._run_on(connection)
                finally:
                    with self._closing:
                        self._raw = None
                    connection.invalidate()  # closes it, and so the database drops what was not committed
        except sa.exc.StatementError as error:
            raise Inconclusive(" ".join(str(error.orig).split())) from None
        except (sa.exc.SQLAlchemyError, OSError, OverflowError, RuntimeError, TypeError, ValueError) as error:
            raise Inconclusive(f"the driver refused: {error}") from None
        finally:
            self._done.set()

    def _run_on(self, connection: sa.Connection) -> list[dict[str, Any]]:
        statement = self._statement
        self._dialect.begin(connection, statement.writes)
        self._go_on()
        values = {name: _as_parameter(value, self._dialect) for name, value in statement.params.items()}
        self._rehearse(connection, values)
        result = connection.execute(sa.text(self._clause), values)
        if not result.returns_rows and not statement.writes:
            raise Inconclusive("the statement is not one that gives rows; to change data, add `writes: true`")
        rows = _rows(result, statement.marks_bytes) if result.returns_rows else []
        if statement.writes:
            self._go_on()
            connection.commit()
        return rows

    def _rehearse(self, connection: sa.Connection, values: dict[str, Any]) -> None:
        if rehearsal := self._dialect.rehearsal(self._clause):
            try:
                connection.execute(sa.text(rehearsal), values).close()
            except sa.exc.DBAPIError as error:  # the statement itself will show any other mistake
                if "no such column" in str(error.orig):
                    raise Inconclusive(f"{error.orig}; if that is meant as text, put it in single quotes") from None

    def _go_on(self) -> None:
        if self._stopping.is_set():
            raise Inconclusive("it was stopped")

    def stop(self) -> None:
        """From another thread. It asks again, since the statement may not have begun the first time."""
        self._stopping.set()
        for _ in range(10):
            with self._closing, contextlib.suppress(Exception):  # each driver has errors of its own
                if self._raw is not None:
                    self._dialect.interrupt(self._engine, self._raw)
            if self._done.wait(0.1):
                return
