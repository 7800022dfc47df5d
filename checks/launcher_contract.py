"""H10: Launcher's admin routes are guarded, scoped and idempotent, and no hard delete is open to the Assistant."""

import contextlib
import io
import re
import threading
from collections.abc import Iterator

from support import Check, refusal_of, report
from workspace import web
from workspace.apps import launcher
from workspace.assistant import ontology


def _against(url: str) -> Iterator[Check]:
    admin, ready = web.internal("demo"), ontology.assistant_ready(ontology.load())
    for route in [route for route in launcher.app.routes if "/assistant/" in route]:
        method, path = re.sub(r"\{\w+\}", "REQ-2", route).split()
        yield (
            f"{route} needs the token",
            refusal_of(web.call, method, url + path, {"X-Owner": "demo"}) == "unauthorized",
        )
        yield (
            f"{route} needs an admin",
            refusal_of(web.call, method, url + path, web.internal("guest")) == "admin_required",
        )
        yield f"{route} is no hard delete", method != "DELETE"
    teams = {entry["team"] for entry in web.call("GET", f"{url}/assistant/requests", admin)["requests"]}
    yield "an admin sees only their own team", teams == {"platform"}
    yield (
        "and cannot approve for another",
        refusal_of(web.call, "POST", f"{url}/assistant/requests/REQ-4/approve", admin),
    )
    grants = [web.call("POST", f"{url}/assistant/requests/REQ-3/approve", admin)["grants"] for _ in range(2)]
    yield "approving twice grants once", grants == [1, 1]
    yield (
        "no assistant-ready action deletes",
        ready and not any(a["route"].startswith("DELETE") for a in ready.values()),
    )


def checks() -> list[Check]:
    with launcher.app.server(0) as server, contextlib.redirect_stdout(io.StringIO()):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            return list(_against(f"http://127.0.0.1:{server.server_address[1]}"))
        finally:
            server.shutdown()


if __name__ == "__main__":
    report(checks())
