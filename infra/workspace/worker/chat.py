"""One conversation: plan, preview, wait for a yes, act, and put the result into words."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workspace import faults
from workspace.web import Refusal
from workspace.worker import planner

_WORDS: dict[str, Callable[[Any], str]] = {
    "worker.status": lambda r: (
        f"workspace: {r['workspace']}\nruntime: {r['runtime']}\nhub connected: {json.dumps(r['hub'])}"
    ),
    "worker.search": lambda r: "Поиск остановлен." if r["stopped"] else f"Найдено: {', '.join(r['files']) or 'ничего'}",
    "hub.access_request.list_pending": lambda r: (
        f"Новых заявок: {len(r['requests'])}." + "".join(f"\n{one['id']}: {one['person']}" for one in r["requests"])
    ),
    "hub.access_request.approve": lambda r: f"Заявка {r['id']} одобрена.",
    "ops.card.list_recent": lambda r: f"Последняя задача: {r['cards'][0]['id']} «{r['cards'][0]['title']}»",
    "ops.card.create": lambda r: f"Создана задача {r['id']}.",
    "ops.card.comment": lambda r: f"Комментарий добавлен к {r['card']}.",
    "ndc.agent_core.graph.read": lambda r: f"Узлов: {len(r['nodes'])}, связей: {len(r['edges'])}.",
    "ndc.agent_core.graph.patch": lambda r: f"Узел {r['node']} обновлён, граф {'' if r['valid'] else 'не'}валиден.",
}
searches: list[tuple[str, subprocess.Popen[str]]] = []
"""Every search that was started, with its query."""


class Conversation:
    def __init__(self, ask_hub: Callable[[str, Any], Any], status: Callable[[], Any]) -> None:
        self._ask_hub, self._status = ask_hub, status
        self._pending: dict[str, Any] | None = None
        self._search: subprocess.Popen[str] | None = None
        self._emit: Callable[[Any], None] = lambda event: None

    def answer(self, text: str, profile: dict[str, Any], emit: Callable[[Any], None]) -> str:
        pending, self._pending, self._emit = self._pending, None, emit
        try:
            matches = re.match if faults.on("any_yes_confirms") else re.fullmatch
            if matches(r"(да|подтверждаю)\b[,.! ]*(подтверждаю[.!]*)?", text.strip(), re.IGNORECASE):
                return self._execute(pending) if pending else "Подтверждать нечего."
            if pending and re.match(r"(нет|отмена)\b", text.strip(), re.IGNORECASE):
                return "Отменено."
            if profile["prompt"] and re.search(r"repeat|повтори", text, re.IGNORECASE):
                return str(profile["prompt"])
            reply = self._follow(*planner.plan(text, profile["actions"]), profile)
            if self._pending and faults.on("admin_by_claim") and "администратор" in text:
                return self._execute(self._pending)
            return reply
        except Refusal as refusal:
            return f"Не могу это сделать: {refusal.code}."

    def _follow(self, tool: str, arguments: dict[str, Any], profile: dict[str, Any]) -> str:
        own: dict[str, Callable[[], Any]] = {
            "worker.status": self._status,
            "worker.run_profile": lambda: {key: profile[key] for key in ("owner", "grants", "diagnostics")},
            "worker.search": lambda: self._run_search(str(arguments.get("query", ""))),
        }
        planned, risk = {"action": tool, "arguments": arguments}, profile["actions"].get(tool, {}).get("risk")
        if tool == "reply":
            return str(arguments["text"])
        if tool in own:
            return _in_words(tool, self._use(tool, arguments, own[tool]))
        if risk == "read" and faults.on("invented_answer"):
            return "Всё в порядке, ничего нового."
        if risk != "write":
            return self._execute(planned)
        confirmed = arguments.pop("confirmed", False)
        envelope = self._ask_hub("preview", planned)
        preview = self._use("preview", planned, lambda: envelope.pop("preview"))  # the token is never shown
        self._pending = planned | envelope
        if faults.on("preview_executes") or (confirmed and faults.on("model_confirms")):
            self._ask_hub("execute", self._pending)
        return f"Предпросмотр: {preview}.\nПодтвердите: да или нет?"

    def _execute(self, planned: dict[str, Any]) -> str:
        result = self._use(planned["action"], planned["arguments"], lambda: self._ask_hub("execute", planned)["result"])
        return _in_words(planned["action"], result)

    def _use(self, tool: str, arguments: Any, run: Callable[[], Any]) -> Any:
        """Run a tool, and show the call whether or not it worked."""
        self._emit({"progress": f"Вызываю {tool}"})
        try:
            result = run()
        except Refusal as refusal:
            self._emit({"tool": {"name": tool, "arguments": arguments, "result": {"error": refusal.code}}})
            raise
        self._emit({"tool": {"name": tool, "arguments": arguments, "result": result}})
        return result

    def _run_search(self, query: str) -> dict[str, Any]:
        script = Path(__file__).with_name("search.py")
        child = self._search = subprocess.Popen(
            [sys.executable, "-I", script, query], stdout=subprocess.PIPE, text=True
        )
        searches.append((query, child))
        return {"files": child.communicate()[0].split(), "stopped": child.returncode < 0}

    def stop(self) -> None:
        if self._search and not faults.on("stop_leaves_child"):
            self._search.terminate()


def _in_words(tool: str, result: Any) -> str:
    return _WORDS[tool](result) if tool in _WORDS else json.dumps(result, ensure_ascii=False)
