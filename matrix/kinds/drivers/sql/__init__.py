"""Running one SQL statement. Each has a connection and a thread of its own, so none sees another's settings, and none
blocks the event loop."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Mapping
from typing import Any, Final, TypeVar

from matrix.expect.observation import Observation
from matrix.kinds.context import Context
from matrix.kinds.drivers.sql.statement import Statement, passwords_in
from matrix.language.errors import Inconclusive

T = TypeVar("T")
_STOP_SECONDS: Final = 2


def _in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Not in the loop's pool: a connection that hangs must keep neither other work waiting, nor matrix from exiting."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()
    future.add_done_callback(lambda done: done.exception())  # no one may be waiting by then

    def run() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            try:
                result = work()
            except Exception as error:
                loop.call_soon_threadsafe(future.set_exception, error)
            else:
                loop.call_soon_threadsafe(future.set_result, result)

    threading.Thread(target=run, daemon=True).start()
    return future


def _url(name: str, context: Context) -> str:
    """From here on its password is a secret."""
    url: str = context.scope.render(context.definition("databases", name)["url"]).strip()
    for password in passwords_in(url):
        if password not in context.resources.vault.names:
            context.resources.vault.add(f"databases.{name}", password)
    return url


def declare_passwords(context: Context) -> None:
    """So that rows which never touch a database are searched for its password too."""
    for name in context.resources.plan.definitions["databases"]:
        with contextlib.suppress(Inconclusive):  # it is not known yet, or differs from row to row
            _url(name, context)


async def rows(request: Mapping[str, Any], context: Context, marks_bytes: bool = False) -> list[dict[str, Any]]:
    """If this is cancelled, the database is told to stop."""
    name, resources = request["database"], context.resources
    statement = Statement(
        _url(name, context),
        request["query"],
        request.get("params", {}),
        request.get("writes", False),
        resources.plan.root,
        resources.allow,
        marks_bytes,
    )

    def load() -> Any:
        from matrix.kinds.drivers.sql.execution import Execution

        return Execution(statement)

    try:
        execution = await asyncio.shield(_in_thread(load))
        running: asyncio.Future[list[dict[str, Any]]] = _in_thread(execution.run)
        try:
            return await asyncio.shield(running)
        finally:
            if not running.done():
                await asyncio.wait([_in_thread(execution.stop)], timeout=_STOP_SECONDS)
    except Inconclusive as problem:
        raise Inconclusive(f"the database `{name}`: {problem}") from None


def note_rows(request: Mapping[str, Any], found: bool, seen: Observation) -> None:
    """A query with a mistake in its conditions gives no rows too, so no rows show nothing until it has given some."""
    name = f"{request['database']}: {' '.join(request['query'].split())}"
    if found:
        seen.registered.append({"kind": "query", "name": name})
    elif not request.get("writes"):
        advice = "add a step in which it gives some, or say why none can in `no_control`"
        seen.relies_on.append({"kind": "query", "name": name, "text": f"the query `{name}` never gave a row; {advice}"})
