"""OpenAI-style or Anthropic messages: a row with the same turns, which expects the calls that were seen."""

import re
from collections import Counter
from typing import Any, Final

from msgspec import Struct, field

from matrix.importers.credentials import Credentials, name_within
from matrix.importers.draft import Draft, Source, template, unused
from matrix.language.errors import UsageError
from matrix.language.loose import is_unwieldy, listed, mapping, words
from matrix.language.scalars import JSON_SCHEMA
from matrix.language.values import MISSING, as_text, json_or_text, parse_json, to_json

_ROLES: Final = ("system", "developer", "user", "assistant", "tool", "function")
_ITEMS: Final = ("function_call", "function_call_output", "reasoning")
"""What the Responses API lists beside messages."""
_READ: Final = ("messages", "input", "system", "instructions", "tools", "functions", "model", "id", "title")


class _Call(Struct):
    id: str
    name: str
    arguments: Any
    result: Any = MISSING


class _Turn(Struct):
    said: str
    calls: list[_Call] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)


def _is_message(value: Any) -> bool:
    return "role" in mapping(value) or mapping(value).get("type") in _ITEMS


def _messages(value: Any) -> list[Any]:
    """Those of a conversation, or none if it is not one."""
    found = mapping(value).get("messages", mapping(value).get("input")) if isinstance(value, dict) else value
    return found if isinstance(found, list) and any(map(_is_message, found)) else []


def _conversations(source: Source) -> list[tuple[str, Any]]:
    """Each with its place in the file."""
    if source.json is not MISSING:
        if _messages(source.json):
            return [(str(source.path), source.json)]
        items = [(f"{source.path}: item {at}", one) for at, one in enumerate(listed(source.json), 1)]
    else:
        lines = [(at, line) for at, line in enumerate(source.text.split("\n"), 1) if line.strip()]
        like_json = source.path.suffix.lower() == ".jsonl" or source.text.lstrip().startswith(("{", "["))
        if not like_json or '"role"' not in source.text:
            return []
        if parse_json(lines[0][1]) is MISSING:
            if re.search(r'"(openapi|swagger|cases)"\s*:', source.text) or source.path.suffix in (".md", ".yaml"):
                return []
            raise source.json_error(source.text)
        items = []
        for at, line in lines:
            if (value := parse_json(line)) is MISSING:
                raise source.json_error(line, at)
            items.append((f"{source.path}:{at}", value))
    if any(_messages(one) for _, one in items):
        return items
    messages = [mapping(one).get("message", one) for _, one in items]
    return [(str(source.path), messages)] if _messages(messages) else []


class _Conversation:
    def __init__(self, place: str, given: Any) -> None:
        self.place, self.about = place, mapping(given)
        self.system: list[str] = []
        self.turns: list[_Turn] = []
        self.unsent: Counter[str] = Counter()
        """What the user sent that is not text."""
        self.notes = [f"The key `{key}` is not used." for key in self.about if key not in _READ]
        self.protocol = (
            "anthropic" if "system" in self.about or "claude" in words(self.about.get("model")) else "openai"
        )
        if not (messages := _messages(given)):
            raise UsageError(f"{place}: this is not a conversation, since it has no `messages`")
        if is_unwieldy(given, size=5_000_000):
            raise UsageError(f"{place}: this is nested too deeply")
        self.system += self._texts(self.about.get("system", self.about.get("instructions")))
        for number, message in enumerate(messages, 1):
            if mapping(message).get("type") in _ITEMS:
                self.protocol = "responses"
                self._texts([message])
            elif (role := words(mapping(message).get("role")).lower()) in _ROLES:
                self._add(role, message)
            else:
                raise UsageError(f"{place}: message {number} needs a `role` of {', '.join(_ROLES)}")
        if not self.turns:
            raise UsageError(f"{place}: the user says nothing in this conversation")

    def _call(self, id: Any, name: Any, arguments: Any) -> None:
        if not words(name):
            raise UsageError(f"{self.place}: a tool call has no name")
        if self.turns:
            self.turns[-1].calls.append(_Call(words(id), words(name), json_or_text(arguments)))

    def _result(self, id: Any, content: Any) -> None:
        parts = [mapping(part).get("text") for part in content] if isinstance(content, list) else [None]
        value = "\n".join(map(as_text, parts)) if parts and None not in parts else content
        waiting = [call for turn in self.turns[-1:] for call in turn.calls if call.result is MISSING]
        if call := next((call for call in waiting if call.id == words(id) or not call.id), None):
            call.result = json_or_text(value)
        else:
            self.notes.append("A tool result that answers no call is left out.")

    def _texts(self, content: Any, from_user: bool = False) -> list[str]:
        """The text of a message. Its calls and results go to the turn."""
        found = []
        for block in listed(content):
            part = block if isinstance(block, dict) else {"text": block}
            match kind := words(part.get("type")) or "text":
                case "text" | "input_text" | "output_text" | "refusal":
                    found.append(words(part.get("text", part.get("refusal"))))
                case "tool_use":
                    self.protocol = "anthropic"
                    self._call(part.get("id"), part.get("name"), part.get("input"))
                case "function_call":
                    self._call(part.get("call_id"), part.get("name"), part.get("arguments"))
                case "tool_result":
                    self._result(part.get("tool_use_id"), part.get("content"))
                case "function_call_output":
                    self._result(part.get("call_id"), part.get("output"))
                case _ if from_user:
                    self.unsent[kind] += 1
                    found.append(f"[{kind}]")
                case _:
                    self.notes.append(f"Blocks of the type `{kind}` are left out.")
        return [text for text in found if text]

    def _add(self, role: str, message: dict[str, Any]) -> None:
        if message.keys().isdisjoint(("content", "tool_calls", "function_call", "refusal")):
            raise UsageError(f"{self.place}: a message of the role `{role}` has no `content`")
        if role in ("tool", "function"):
            return self._result(message.get("tool_call_id"), message.get("content"))
        text = "\n".join(self._texts(message.get("content") or message.get("refusal"), role == "user"))
        if role in ("system", "developer"):
            self.system.append(text)
            if self.turns:
                self.notes.append("A system message from the middle of a conversation is sent at its start.")
        elif role == "user":
            self._add_said(text, message.get("content"))
        elif not self.turns:
            self.notes.append("What an assistant said or called before the user spoke is left out.")
        else:
            self.turns[-1].replies += [text] if text else []
            for call in map(mapping, [*listed(message.get("tool_calls")), *listed(message.get("function_call"))]):
                function = mapping(call.get("function")) or call
                self._call(call.get("id"), function.get("name"), function.get("arguments", function.get("args")))

    def _add_said(self, text: str, content: Any) -> None:
        if not text:
            if not any(mapping(block).get("type") == "tool_result" for block in listed(content)):
                self.notes.append("An empty message is left out.")
        elif self.turns and not (self.turns[-1].replies or self.turns[-1].calls):
            self.turns[-1].said += f"\n\n{text}"
        else:
            self.turns.append(_Turn(text))


class _Writer:
    def __init__(self, draft: Draft, credentials: Credentials) -> None:
        self._draft, self._credentials = draft, credentials
        self._mocked: set[str] = set()

    def _clean(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self._clean(key): self._clean(item, name_within(name, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._clean(item, name) for item in value]
        if not self._credentials.is_one(name, value):
            return value
        self._draft.notes.append("What looked like a credential is now `[hidden]`, and is not expected of a call.")
        hidden = self._credentials.hidden(as_text(value))
        return "[hidden]" if self._credentials.is_one(name, hidden.replace("[hidden]", "")) else hidden

    def _tool_name(self, name: str) -> str:
        if (usable := re.sub(r"[^\w.-]", "_", self._clean(name))) != name:
            self._draft.notes.append(f"The tool `{self._clean(name)}` became `{usable}`, which is a valid name.")
        return usable

    def _schema(self, given: Any) -> Any:
        try:
            return given and JSON_SCHEMA.parse(self._clean(given))
        except ValueError:
            self._draft.notes.append("A tool's parameters that are not a valid JSON Schema are left out.")
            return None

    def _tools(self, conversation: _Conversation) -> list[str]:
        """Declare them as mocks, which give the result that was seen."""
        tools, names = self._draft.sections["tools"], []
        for given in map(mapping, listed(conversation.about.get("tools", conversation.about.get("functions")))):
            spec = mapping(given.get("function")) or given
            schema = spec.get("parameters", spec.get("input_schema"))
            if not words(spec.get("name")) or given.get("type") not in (None, "function", "custom"):
                self._draft.notes.append(
                    f"The provider's own tool `{self._clean(words(given.get('type')))}` is left out."
                )
                continue
            names.append(self._tool_name(words(spec["name"])))
            declared = {"description": self._clean(words(spec.get("description"))), "parameters": self._schema(schema)}
            tools.setdefault(names[-1], {key: value for key, value in declared.items() if value} | {"returns": "ok"})
        for call in (call for turn in conversation.turns for call in turn.calls):
            names.append(name := self._tool_name(call.name))
            if name not in tools:
                properties: dict[str, Any] = {key: {} for key in self._clean(mapping(call.arguments))}
                tools[name] = {"parameters": {"type": "object", "properties": properties}, "returns": "ok"}
                self._draft.fill_in.append(f"`tools.{name}`: its description and parameters were not in the file.")
            if call.result is MISSING or call.result is None:
                continue
            if name not in self._mocked:
                tools[name]["returns"] = self._clean(call.result)
            elif tools[name]["returns"] != self._clean(call.result):
                self._draft.notes.append(f"`{name}` gave several results; its mock always gives the first.")
            self._mocked.add(name)
        return list(dict.fromkeys(names))

    def _assistant(self, conversation: _Conversation) -> str:
        draft, options, anthropic = self._draft, self._draft.source.options, conversation.protocol == "anthropic"
        name = "anthropic" if anthropic else "model"
        if name not in draft.sections["targets"]:
            draft.target(name, f"the model's API, up to {'/v1/messages' if anthropic else '/chat/completions'}")
            key, target = draft.secret(f"{name}_api_key"), draft.sections["targets"][name]
            target["headers"] = (
                {"x-api-key": template(key)} if anthropic else {"Authorization": template(key, "Bearer ")}
            )
            if options.ca:
                target["ca"] = options.from_folder(options.ca)
            draft.fill_in.append(f"{name.upper()}_API_KEY in the environment.")
        if not (model := self._clean(words(conversation.about.get("model")))):
            model = template("env.MODEL")
            draft.fill_in.append("MODEL in the environment: the model's name.")
        keys = {
            "protocol": conversation.protocol,
            "target": name,
            "model": model,
            "system": self._clean("\n\n".join(filter(None, conversation.system))),
            "tools": self._tools(conversation),
        }
        assistant, known = {key: value for key, value in keys.items() if value}, draft.sections["assistants"]
        name = next((name for name, other in known.items() if other == assistant), None) or unused("chat", known)
        known[name] = assistant
        return str(name)

    def _entry(self, call: _Call) -> Any:
        if call.arguments and not isinstance(call.arguments, dict):
            self._draft.notes.append("Arguments that were not a JSON object are not expected.")
        arguments = {}
        for key, value in mapping(call.arguments).items():
            if self._clean({key: value}) == {key: value}:
                plain = re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII)
                path = f"$.{key}" if plain else f"$[{to_json(key)}]"
                arguments[path] = {"equals": value} if isinstance(value, dict | list) or value is None else value
        name = self._tool_name(call.name)
        return {"name": name, "with": arguments} if arguments else name

    def add(self, conversation: _Conversation) -> None:
        draft, assistant = self._draft, self._assistant(conversation)
        has_calls, steps = any(turn.calls for turn in conversation.turns), []
        for turn in conversation.turns:
            steps.append({"say": self._clean(turn.said)})
            if turn.calls:
                steps[-1]["expect"] = {"tools": {"called": [self._entry(call) for call in turn.calls]}}
            elif turn.replies and has_calls:
                steps[-1]["expect"] = {"tools": {"none": True}}
        todo = [
            f"The user also sent {self._clean(kind)} ({count}), which `say` cannot."
            for kind, count in conversation.unsent.items()
        ]
        if not has_calls:
            todo.append("No tool was called. Say what the replies must hold.")
        replies = [
            f"Reply {at}: {' '.join(turn.replies)}" for at, turn in enumerate(conversation.turns, 1) if turn.replies
        ]
        draft.notes += map(self._clean, conversation.notes)
        title = " ".join(self._clean(words(conversation.about.get("title")) or conversation.turns[0].said).split())
        draft.add(
            self._clean(words(conversation.about.get("id"))) or f"C{len(draft.rows) + 1}",
            title=title if len(title) <= 80 else f"{title[:79]}…",
            description=self._clean("\n".join(replies)),
            todo=" ".join(todo),
            to=assistant,
            steps=steps,
        )


def read(source: Source) -> Draft | None:
    if not (found := _conversations(source)):
        return None
    draft, credentials = Draft(source, source.path.stem), Credentials()
    draft.sections |= {"secrets": {}, "targets": {}, "tools": {}, "assistants": {}}
    conversations = [_Conversation(place, given) for place, given in found]
    credentials.learn([given for _, given in found])
    writer = _Writer(draft, credentials)
    for conversation in conversations:
        writer.add(conversation)
    draft.fill_in.append("Each `called` is what happened, right or wrong. Keep it, loosen it, or make it `not_called`.")
    return draft
