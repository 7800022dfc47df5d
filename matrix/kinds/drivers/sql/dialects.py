"""What differs between databases: where a URL leads, how to be read-only, and how to stop a statement.

No query is read to see whether it writes. The database refuses, it is given one statement only, so that none can lift
the refusal for the next, and a read-only connection is closed without a commit.
"""

import os
import re
import sqlite3
import uuid
from collections.abc import Mapping
from typing import Any, Final

import sqlalchemy as sa

from matrix.kinds.drivers.sql.statement import Statement
from matrix.language.errors import Inconclusive
from matrix.language.values import MISSING, parse_json


class Dialect:
    driver: str
    extra = ""
    """The extra of this package that installs the driver."""
    literal = r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/"""
    """Quoted text and comments, in which a colon starts no parameter."""

    def engine(self, url: sa.URL, statement: Statement) -> sa.Engine:
        """It must not connect yet."""
        raise NotImplementedError

    def begin(self, connection: sa.Connection, writes: bool) -> None:
        raise NotImplementedError

    def rehearsal(self, query: str) -> str | None:
        """A statement that does nothing, and fails on a column that the query itself would pass over."""
        return None

    def interrupt(self, engine: sa.Engine, raw: Any) -> None:
        """Called from another thread, with the driver's own connection."""
        raise NotImplementedError


class Sqlite(Dialect):
    driver = "sqlite+pysqlite"
    literal = r"""(?:"[^"]*")+|\[[^\]]*\]|""" + Dialect.literal

    def engine(self, url: sa.URL, statement: Statement) -> sa.Engine:
        if url.host or url.query or not url.database:
            raise Inconclusive("its URL must be sqlite:///PATH, with no host and no options")
        if not (path := statement.root / url.database).is_file():
            raise Inconclusive(f"there is no file {url.database}")
        address = f"{path.absolute().as_uri()}?mode={'rw' if statement.writes else 'ro'}"
        return sa.create_engine(url, poolclass=sa.NullPool, creator=lambda: sqlite3.connect(address, uri=True))

    def begin(self, connection: sa.Connection, writes: bool) -> None:
        if not writes:
            connection.exec_driver_sql("PRAGMA query_only = ON")
            raw: Any = connection.connection.driver_connection
            raw.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO would make other files

    def rehearsal(self, query: str) -> str | None:
        """SQLite takes a name in double quotes for text if no column has it. It never does so in backticks."""

        def respell(found: re.Match[str]) -> str:
            if not found[0].startswith('"'):
                return found[0]
            return "`" + found[0][1:-1].replace('""', '"').replace("`", "``") + "`"

        strict = re.sub(self.literal, respell, query, flags=re.DOTALL)
        return f"EXPLAIN {strict}" if strict != query else None

    def interrupt(self, engine: sa.Engine, raw: Any) -> None:
        raw.interrupt()


def _allow(statement: Statement, hosts: str, ports: str) -> None:
    """Either may be a list. A socket's path, or no host at all, is this machine."""
    names, numbers = hosts.split(","), ports.split(",")
    for name, number in zip(names, numbers * len(names) if len(numbers) == 1 else numbers, strict=True):
        statement.allow("localhost" if name[:1] in ("", "/", "@") else name, int(number or 5432))


def _options(engine: sa.Engine) -> Mapping[str, Any]:
    """What the driver will be given: a URL's options can name a host too."""
    return engine.dialect.create_connect_args(engine.url)[1]


class Postgresql(Dialect):
    driver, extra = "postgresql+psycopg", "postgresql"
    literal = r"""\b[eE]'(?:[^'\\]|\\.)*'|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$|""" + Dialect.literal

    def engine(self, url: sa.URL, statement: Statement) -> sa.Engine:
        # A prepared statement cannot be several. These take the place of any in the URL.
        settings = {"prepare_threshold": 0, "autocommit": False, "client_encoding": "utf8"}
        engine = sa.create_engine(
            url, poolclass=sa.NullPool, connect_args=settings, json_deserializer=_read_json, use_native_hstore=False
        )
        options = _options(engine)
        of_libpq = {option.keyword.decode() for option in engine.dialect.loaded_dbapi.pq.Conninfo.get_defaults()}
        if others := url.query.keys() - of_libpq - settings.keys():
            raise Inconclusive(f"its URL has `{min(others)}`, which is no connection option of PostgreSQL")
        host, address, port, service = (
            str(options.get(key) or os.environ.get(f"PG{key.upper()}", ""))
            for key in ("host", "hostaddr", "port", "service")
        )
        if service:
            statement.allow(f"the host of the service {service}", 5432)
        _allow(statement, address or host, port)
        return engine

    def begin(self, connection: sa.Connection, writes: bool) -> None:
        if not writes:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            # After its first query, a transaction's mode is fixed.
            if connection.exec_driver_sql("SELECT current_setting('transaction_read_only')").scalar() != "on":
                raise Inconclusive("it did not keep a read-only transaction, so the statement was not sent")

    def interrupt(self, engine: sa.Engine, raw: Any) -> None:
        getattr(raw, "cancel_safe", raw.cancel)()


def _read_json(data: str | bytes) -> Any:
    text = data if isinstance(data, str) else data.decode(errors="replace")
    return text if (value := parse_json(text)) is MISSING else value


class Mysql(Dialect):
    driver, extra = "mysql+pymysql", "mysql"
    literal = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?:--\s|#)[^\n]*|/\*.*?\*/"""

    def engine(self, url: sa.URL, statement: Statement) -> sa.Engine:
        # With no flags of the URL's, the server takes one statement at a time.
        engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args={"client_flag": 0, "autocommit": False})
        options = _options(engine)
        if "init_command" in options and not statement.writes:
            raise Inconclusive("its URL has `init_command`, which would run before it is read-only; take that out")
        if options.keys() & {"read_default_file", "read_default_group"}:
            statement.allow("the host in an option file", 3306)
        _allow(statement, options.get("unix_socket") or options.get("host", ""), str(options.get("port", 3306)))
        return engine

    def begin(self, connection: sa.Connection, writes: bool) -> None:
        if writes:
            return
        connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
        try:
            # One statement can hold others (a procedure, MariaDB's BEGIN NOT ATOMIC), and so commit and start anew.
            # An XA transaction can be ended only by its name.
            connection.exec_driver_sql(f"XA START '{uuid.uuid4().hex}'")
        except sa.exc.DBAPIError:  # Galera, Vitess and TiDB have none
            connection.exec_driver_sql("START TRANSACTION READ ONLY")

    def interrupt(self, engine: sa.Engine, raw: Any) -> None:
        with engine.connect() as other:
            other.exec_driver_sql(f"KILL {raw.thread_id():d}")


DIALECTS: Final[dict[str, Dialect]] = {
    "sqlite": Sqlite(),
    "postgresql": Postgresql(),
    "postgres": Postgresql(),
    "mysql": Mysql(),
    "mariadb": Mysql(),
}
