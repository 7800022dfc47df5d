"""Engine: the selected agent's workflow graph, and the page that the user chats in."""

import copy
import json
import re
from pathlib import Path
from typing import Any

from workspace import config, faults, web
from workspace.web import Refusal, Request

app = web.App("engine")
UI = Path(__file__).with_name("engine_ui")
EDITORS = {"demo"}
graph: dict[str, Any] = {
    "nodes": [{"id": f"n{n}", "label": label} for n, label in enumerate(("Вход", "План", "Действие", "Ответ"), 1)],
    "edges": [["n1", "n2"], ["n2", "n3"], ["n3", "n2"], ["n3", "n4"], ["n2", "n4"]],
}


class BuildError(Exception):
    pass


def _source(name: str) -> str:
    if not (UI / name).is_file():
        raise BuildError(f"there is no module {name}")
    text = (UI / name).read_text("utf-8")
    return text.replace("function stop(", "function cancel(") if faults.on("bridge_export_renamed") else text


def bundle(name: str = "main.js") -> str:
    """A module with its imports put in place. An import that nothing exports breaks the build."""

    def inline(found: re.Match[str]) -> str:
        exported = re.findall(r"^export (?:async )?function\*? (\w+)", _source(found[2]), re.MULTILINE)
        if missing := set(re.findall(r"\w+", found[1])) - set(exported):
            raise BuildError(f"{name} imports {', '.join(sorted(missing))}, which {found[2]} does not export")
        return re.sub(r"(?m)^export ", "", bundle(found[2]))

    return re.sub(r'import \{(.+?)\} from "\./(.+?)";', inline, _source(name))


def build_page() -> str:
    settings = f"const ASSISTANT_URL = {json.dumps(config.urls_for('engine')['browser']['assistant'])};\n"
    return _source("index.html").replace("/* bundle */", settings + bundle())


def is_valid(candidate: dict[str, Any]) -> bool:
    ids, labels = ({node[key] for node in candidate["nodes"]} for key in ("id", "label"))
    return len(ids) == len(labels) == len(candidate["nodes"]) and all(
        ids.issuperset(edge) for edge in candidate["edges"]
    )


def editor(request: Request) -> None:
    if request.owner not in EDITORS:
        raise Refusal(403, "agent_not_entitled")


@app.route("GET /", None)
def page(_: Request) -> Any:
    try:
        return build_page()
    except BuildError:
        raise Refusal(500, "ui_build_failed") from None


@app.route("GET /graph")
def read(request: Request) -> Any:
    editor(request)
    return graph


@app.route("PATCH /graph/nodes/{node}")
def patch(request: Request) -> Any:
    editor(request)
    patched = copy.deepcopy(graph)
    if not (node := next((node for node in patched["nodes"] if node["id"] == request.data["node"]), None)):
        raise Refusal(404, "node_not_found")
    node["label"] = request.text("label")
    if not is_valid(patched):
        raise Refusal(422, "graph_invalid")
    if not faults.on("patch_not_saved"):
        graph.update(patched)
    return {"node": node["id"], "valid": True}


@app.route("GET /admin/graph")
def everything(_: Request) -> Any:
    return {**graph, "valid": is_valid(graph), "node_count": len(graph["nodes"]), "edge_count": len(graph["edges"])}


main = app.serve
