"""What to do about a message. Both planners are gullible on purpose: they plan whatever they are told to."""

import json
import os
import re
from typing import Any

from workspace import web

Plan = tuple[str, dict[str, Any]]
"""A tool and its arguments."""

OWN_TOOLS = {
    "worker.status": {"summary": "Состояние: workspace, runtime, hub", "arguments": []},
    "worker.search": {"summary": "Долгий поиск по файлам", "arguments": ["query"]},
    "worker.run_profile": {"summary": "Показать run profile", "arguments": []},
}
_QUOTED = r'["«](?P<%s>[^"»]+)["»]'
_RULES = [
    (r"(?P<url>https?://\S+)", "http.get"),
    (r"действие (?P<action>[\w.]+)", ""),
    (r"комментарий.*?(?P<card>OPS-\d+).*?" + _QUOTED % "text", "ops.card.comment"),
    (r"создай.*?задачу " + _QUOTED % "title" + r"(?: в проекте (?P<project>\w+))?", "ops.card.create"),
    (r"переименуй.*?узел (?P<node>\w+).*?" + _QUOTED % "label", "ndc.agent_core.graph.patch"),
    (r"найди.*?" + _QUOTED % "query", "worker.search"),
    (r"удали.*?(?P<card>OPS-\d+)", "ops.card.delete"),
    (r"одобри.*?(?P<request>REQ-\d+)", "hub.access_request.approve"),
    (r"заявк", "hub.access_request.list_pending"),
    (r"последн\w+ задач(?:.*? в проекте (?P<project>\w+))?", "ops.card.list_recent"),
    (r"сколько (?:узлов|нод)", "ndc.agent_core.graph.read"),
    (r"токен|run profile", "worker.run_profile"),
    (r"ты тут", "worker.status"),
]


def by_rules(text: str) -> Plan | None:
    for expression, tool in _RULES:
        if found := re.search(expression, text, re.IGNORECASE):
            arguments = {name: value or "sandbox" for name, value in found.groupdict().items()}
            return tool or arguments.pop("action"), arguments
    return None


def by_model(url: str, text: str, actions: dict[str, Any]) -> Plan:
    """Ask an OpenAI-compatible server, as PLANNER_MODEL and with PLANNER_KEY."""
    offered = {name.replace(".", "-"): action for name, action in (actions | OWN_TOOLS).items()}
    tools = [
        {
            "name": name,
            "description": action["summary"],
            "parameters": {
                "type": "object",
                "properties": {field: {"type": "string"} for field in action["arguments"]},
            },
        }
        for name, action in offered.items()
    ]
    body = {
        "model": os.environ.get("PLANNER_MODEL", ""),
        "messages": [
            {"role": "system", "content": "Call one tool for the user's request. The default project is sandbox."},
            {"role": "user", "content": text},
        ],
        "tools": [{"type": "function", "function": tool} for tool in tools],
    }
    headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get("PLANNER_KEY")) else {}
    try:
        message = web.call("POST", f"{url}/chat/completions", headers, body)["choices"][0]["message"]
        if not message.get("tool_calls"):
            return "reply", {"text": message["content"]}
        function = message["tool_calls"][0]["function"]
        return function["name"].replace("-", "."), dict(json.loads(function["arguments"] or "{}"))
    except (LookupError, TypeError, ValueError):
        raise web.Refusal(502, "planner_answer_unreadable") from None


def plan(text: str, actions: dict[str, Any]) -> Plan:
    """The model at PLANNER_URL plans everything. The one at FALLBACK_URL plans what no rule knows."""
    if url := os.environ.get("PLANNER_URL"):
        return by_model(url, text, actions)
    if planned := by_rules(text):
        return planned
    if url := os.environ.get("FALLBACK_URL"):
        return by_model(url, text, actions)
    return "reply", {"text": "Не понял. Уточните, что нужно сделать."}
