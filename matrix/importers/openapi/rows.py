"""The rows for operations, and the targets that they go to."""

from collections import Counter
from typing import Any
from urllib.parse import quote

from matrix.importers.draft import Draft, Live, identifier, literal, template, unused
from matrix.importers.openapi.existing import Existing
from matrix.importers.openapi.requests import Request
from matrix.importers.openapi.security import Slot, Way, with_wrong
from matrix.language.openapi import Description, Operation, split_server
from matrix.language.values import plural


def _is_plain(request: dict[str, Any]) -> bool:
    return request.keys() <= {"target", "method", "path"}


class Rows:
    def __init__(self, description: Description, draft: Draft, real: dict[Slot, str], existing: Existing | None):
        self._description, self._draft, self._real, self._existing = description, draft, real, existing
        self._options = draft.source.options
        self._targets: dict[str, str] = {}
        self.lacking: Counter[str] = Counter()
        self._reads: dict[tuple[str, str, tuple[Way, ...]], list[dict[str, Any]]] = {}
        """The requests that can run, by target, method and the alternatives that `forged` does not try."""
        self.values: dict[str, str] = {}
        for name, value in self._options.value.items():
            self.values[name] = value
            if not existing and quote(value, errors="replace") == value:  # a var is sent as written
                var = unused(identifier(name), draft.sections["vars"].keys() | {"api_url"})
                draft.sections["vars"][var], self.values[name] = value, template(f"vars.{var}")
        if existing:
            draft.ids |= existing.ids
            for name in {name for operation in description.operations() for _, name in operation.parameters}:
                if identifier(name) in existing.vars:
                    self.values.setdefault(name, template(f"vars.{identifier(name)}"))

    def _credentials(self, target: dict[str, Any]) -> None:
        for slot, env in self._real.items():
            secret, headers = self._draft.secret(env.lower(), env), target.get("headers", {})
            what = f"a real credential, sent in the {slot.where} `{slot.name}`"
            if slot.prefix == "Basic ":
                target["basic"] = {"user": template(f"env.{env}_USER"), "password": template(secret)}
                what = f"a real password, and {env}_USER its user"
            elif slot.where == "query":
                joint = "&" if "?" in target["url"] else "?"
                target["url"] = Live(target["url"] + template(secret, f"{joint}{quote(slot.name, errors='replace')}="))
            elif slot.where == "cookie":
                cookies = filter(None, [headers.get("Cookie"), template(secret, f"{slot.name}=")])
                target["headers"] = headers | {"Cookie": Live("; ".join(cookies))}
            else:
                target["headers"] = headers | {slot.name: template(secret, slot.prefix)}
                if slot.name.lower() == "authorization" and not slot.prefix:
                    what = "the whole `Authorization` header, with any word that goes before the token"
            self._draft.fill_in.append(f"{env} in the environment: {what}.")

    def _target(self, server: str) -> str:
        """Its URL is a var, so that --var can aim the rows elsewhere."""
        if self._existing:
            return self._existing.target
        if server in self._targets:
            return self._targets[server]
        draft, (origin, base) = self._draft, split_server(server)
        name = self._targets[server] = unused("api", self._targets.values())
        if self._options.url:
            url = self._options.url.rstrip("/").removesuffix(base) + base
        elif origin:
            url = origin + base
            draft.fill_in.append(f"`vars.{name}_url` is the description's {url}. Make sure that it is yours to test.")
        else:
            url = Live("${{ env.API_URL }}" + literal(base))
            draft.fill_in.append("API_URL in the environment: the server's address, such as http://127.0.0.1:8000.")
        draft.sections["vars"][f"{name}_url"] = url
        target: dict[str, Any] = {"url": template(f"vars.{name}_url")}
        draft.sections["targets"][name] = target
        if self._options.ca:
            target["ca"] = self._options.from_folder(self._options.ca)
        self._credentials(target)
        return name

    def _request(self, operation: Operation, ways: list[Way], invent: bool) -> tuple[dict[str, Any], list[str]]:
        request = Request(self._description, operation, ways, self.values, invent)
        if self._existing and self._existing.base:
            request.keys["path"] = Live(literal(self._existing.base) + literal(request.keys["path"]))
        self.lacking.update(set(request.lacking))
        return {"target": self._target(operation.server), **request.keys}, request.lacking

    def add_refusals(self, operation: Operation, ways: list[Way]) -> None:
        """With no real credential: a row that sends none, and one that sends each kind of wrong one."""
        request, _ = self._request(operation, ways, invent=True)
        anonymous = {"as": "anonymous"} if self._existing else {}  # its target may have been given a credential
        unsent = "Send a wrong credential: its security scheme is undefined, or is not sent in the request."
        unguarded = None
        if operation.writes and self._existing:  # its first profile need not be read-only
            unguarded = "If its guard is missing, it writes. Aim it at data that it may change."
        for suffix, title, sent, todo in (
            ("none", "without a credential", [request], None),
            ("wrong", "with a wrong credential", [with_wrong(request, way) for way in ways], None if ways else unsent),
        ):
            steps = [{"http": one, "expect": {"status": [401, 403]}} for one in sent or [request]]
            self._draft.add(
                f"{operation.id}-{suffix}",
                title=f"{operation.route} {title}",
                level="security",
                writes=operation.writes,
                todo=todo or unguarded,
                **anonymous,
                **(steps[0] if len(steps) == 1 else {"steps": steps}),
            )

    def add_denied(self, operation: Operation, ways: list[Way]) -> None:
        """With a real credential: one row, which is its own control."""
        request, lacking = self._request(operation, ways, invent=False)
        if operation.method == "GET" and request.keys().isdisjoint(("json", "form", "body", "files")):
            del request["method"]
        wants = [f"a real {' and '.join(lacking)}"] if lacking else []
        if operation.writes:
            wants.append("data that it may change, and a witness")
        places = {slot[:2] for slot in self._real}
        if self._real and ways and not any(places.issuperset(slot[:2] for slot in way) for way in ways):
            wants.append(f"a credential in {' and '.join(slot.name for slot in ways[0])}")
        self._draft.add(
            operation.id,
            title=operation.route,
            level="security" if self._existing else None,
            writes=operation.writes,
            todo=f"Needs {'; '.join(wants)}." if wants else None,
            http=request,
            denied=["anonymous", "forged"],
        )
        others = tuple(way for way in ways if not self._real.keys() >= set(way))
        if not wants and others and (self._real or len(ways) > 1):
            self._reads.setdefault((request["target"], operation.method, others), []).append(request)

    def add_alternatives(self) -> None:
        """Rows that send a wrong credential in each way that the real one does not take."""
        for (target, _, ways), requests in self._reads.items():
            plain = list(filter(_is_plain, requests))
            groups: list[tuple[dict[str, Any], list[str]]] = [(one, []) for one in requests if not _is_plain(one)]
            if plain:
                groups.insert(0, (plain[0] | {"path": template("vars.route")}, [one["path"] for one in plain]))
            for request, paths in groups:
                wrong = [
                    {"as": "anonymous", "http": with_wrong(request, way), "expect": {"status": [401, 403, 404]}}
                    for way in ways
                ]
                self._draft.add(
                    self._draft.free_id(f"{target}-other-credentials", "_"),
                    title="A wrong credential of each other kind",
                    level="security" if self._existing else None,
                    each={"route": paths} if paths else None,
                    steps=[{"name": "control", "http": request}, *wrong],
                )

    def name_what_lacks(self, outcome: str) -> None:
        if self.lacking:
            names = [f"{name} ({count})" for name, count in self.lacking.most_common(10)]
            more = f" and {plural(len(self.lacking) - 10, 'other')}" if len(self.lacking) > 10 else ""
            self._draft.fill_in.append(
                f"Real values, with --value NAME=VALUE, for {', '.join(names)}{more}: {outcome}."
            )
