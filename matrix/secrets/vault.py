"""Every marked value of a run, which is a secret or a user's private word: finding them, and redaction."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Final
from urllib.parse import quote, quote_plus, unquote

from matrix.language.values import texts_of
from matrix.secrets import colours, credentials, cuts
from matrix.secrets.disguises import Disguises
from matrix.secrets.forms import Form, encode, forms_of, rarer_forms_of
from matrix.secrets.needles import Bytes, Needles

SEARCHED_FROM: Final = 8
"""A shorter secret turns up in ordinary text, so it is redacted but is never called a leak."""
DISGUISED_FROM: Final = 20
HIDDEN: Final = "[hidden]"
PRIVATE: Final = "private."
"""Before its owner, in the name of a private word."""
_MARKER = re.compile(rb"\[(?:secret|private):[\w.-]+\]|\[hidden\]")
_WORDS = re.compile(r"[A-Za-z_.-]{,15}|.*\s.*|(?:(?:/|%2F)[a-z0-9_.-]{,15})+", re.DOTALL)
"""A value that is only taken for a credential, and that reads like this, is masked where it stands and nowhere else."""
_JWT = re.compile(r"eyJ[\w-]+\.[\w-]+\.([\w-]+)")
_OPAQUE = re.compile(r"[A-Za-z0-9_.+/=~-]+")
"""Half of any other secret, such as a URL or a phrase, may be ordinary text."""
_APART = re.compile(r"[\s=:;,]")
_DERIVED_FROM: Final = 4
"""A shorter part of a secret, such as a `1` in its JSON, would be redacted all over."""
_GZIP: Final = b"H4sI"
"""How a gzip file starts in base64. It may hold anything, and shows a reader nothing."""
_AROUND: Final = 160
_LEARNT_AT_ONCE: Final = 500

Span = tuple[int, int, str]
"""A stretch of data, and the secret that it shows; "" for a credential that has no name."""


class Vault:
    def __init__(self) -> None:
        self.names: dict[str, list[str]] = {}
        """The names of each value, in the order in which the values became known."""
        self.declared: set[str] = set()
        """The values that were not captured by a row."""
        self.canaries: set[str] = set()
        self.made_from: dict[str, str] = {}
        """The secret behind each value that a filter made."""
        self.reach = credentials.REACH
        self.warnings: list[str] = []
        self._forms, self._aliases, self._masks = Needles[Form](), Needles[Form](), Needles[str]()
        self._likenesses = Needles[tuple[str, int | None]]()
        """Each half of a long declared secret, with where in it the half begins; and with None, such a secret or a
        private word in another letter case. They share one pass over the data."""
        self._stumps, self._stems = cuts.Stumps(), set[str]()
        self._meaning: dict[str, str] = {}
        """The secret that each alias gives away."""
        self._sent = Needles[str]()
        """Masks for what only we sent or respelled. They do not decide what counts as a request's credentials."""
        self._masked: set[tuple[str, bool]] = set()
        self._near_copies = Needles[str]()
        """What we made from a secret by changing a little of it. A reply that quotes one leaks nothing."""
        self._recurring = lru_cache(4096)(self._redact)
        """Short texts, redacted. They are remembered until there is more to hide."""
        self._disguises = Disguises()
        self._undisguised: list[tuple[str, bool]] = []

    def add(
        self,
        name: str,
        value: str,
        captured: bool = False,
        random: bool = False,
        canary: bool = False,
        short: bool = False,
    ) -> None:
        """With `short` it is no news if it cannot be searched for."""
        if not (value := value.strip()):
            return
        self._recurring.cache_clear()
        if not captured and value not in self.declared:
            self.declared.add(value)
            if len(value) >= SEARCHED_FROM and not name.startswith(PRIVATE):
                self._index(rarer_forms_of(value), self._forms)
            if len(value) >= DISGUISED_FROM and _OPAQUE.fullmatch(value):
                self._likenesses.add(map(encode, {value.lower(), value.upper()} - {value}), (value, None))
                middle = len(value) // 2
                self._likenesses.add([encode(value[:middle])], (value, 0))
                self._likenesses.add([encode(value[middle:])], (value, middle))
        if canary:
            self.canaries.add(value)
        if value not in self.names:
            self.names[value] = []
            self._index(forms_of(value), self._forms)
            if captured:
                self._stumps.add(value)
            elif value.upper() != value:
                self.mask(value.upper(), sent=True)
            if value.lower() != value:  # as it becomes in a host name, or in the name of a header or a coding
                self.mask(value.lower(), sent=True)
            if random or canary or len(value) >= DISGUISED_FROM:
                self._undisguised.append((value, random))
            for line in value.splitlines() if "\n" in value else ():  # output is often handled line by line
                self._alias(value, line.strip())
            if name.startswith(PRIVATE):  # pages show what people wrote in capitals, or as a title
                for respelled in {value.upper(), value.title()} - {value}:
                    self._likenesses.add([encode(respelled)], (value, None))
            if token := _JWT.fullmatch(value):  # its other parts can be guessed
                self._alias(value, token[1])
        if name not in self.names[value]:
            self.names[value].append(name)
            warning = f"the secret `{name}` is under {SEARCHED_FROM} characters: it is redacted, but not searched for"
            if len(value) < SEARCHED_FROM and not short and warning not in self.warnings:
                self.warnings.append(warning)

    def add_stem(self, name: str, stem: str) -> None:
        """The start of a private word that another process may have made. The letters after it are masked too."""
        self._stems.add(stem)
        self.add(name, stem, captured=True, random=True)

    def derive(self, source: Any, made: Any) -> None:
        """What is made from a secret is a secret of the same name, and what is made from a credential is masked."""
        given = [text.strip() for text in texts_of(source)]
        whole = [text for text in given if text in self.names]
        within = {value for text in given for value in self.find(text)}
        within |= {word for text in given for word in _APART.split(text) if word in self.names}
        secrets = [value for value in (*whole, *sorted(within)) if not self.owners(value)]
        if isinstance(made, dict | list) and not whole:  # a secret that was within it still is
            return
        for text in (text.strip() for text in texts_of(made) if len(text.strip()) >= _DERIVED_FROM):
            if secrets and text not in self.names:
                self.made_from[text] = self.made_from.get(secrets[0], secrets[0])
                canary = self.canaries.issuperset(secrets)
                self.add(self.secret_name(secrets[0]), text, captured=True, canary=canary, short=True)
            elif not secrets and any(self.holds(one) or self._sent.matches(encode(one)) for one in given):
                self.mask(text)

    def owners(self, value: str) -> list[str]:
        """The users whose private word a value is. A secret has none."""
        names = self.names[value]
        return [name.removeprefix(PRIVATE) for name in names] if all(name.startswith(PRIVATE) for name in names) else []

    def marker(self, value: str) -> str:
        """What stands for a value in all output."""
        if owners := self.owners(value):
            return f"[private:{owners[0]}]"
        return f"[secret:{self.secret_name(value)}]"

    def secret_name(self, value: str) -> str:
        return next(name for name in self.names[value] if not name.startswith(PRIVATE))

    def _index(self, forms: list[Form], needles: Needles[Form]) -> None:
        for form in forms:
            needles.add(form.anchors, form)
            self.reach = max(self.reach, form.reach)

    def _alias(self, value: str, text: str) -> None:
        """Redact some text as a secret that it gives away, without searching for it."""
        if len(text) >= SEARCHED_FROM and text not in self._meaning and text not in self.names:
            self._recurring.cache_clear()
            self._meaning[text] = value
            self._index(forms_of(text), self._aliases)

    def mask(self, value: str, sent: bool = False) -> None:
        """Hide a credential that nobody declared. Its turning up fails nothing."""
        if len(value := value.strip()) >= SEARCHED_FROM and (value, sent) not in self._masked:
            self._recurring.cache_clear()
            self._masked.add((value, sent))
            spelled = json.dumps(value)[1:-1]
            escaped = (quote(value, safe="", errors="replace"), quote_plus(value, errors="replace"), unquote(value))
            twice = json.dumps(spelled, ensure_ascii=False)[1:-1]
            forms = [encode(form) for form in {value, spelled, twice, spelled.replace("/", "\\/"), *escaped}]
            (self._sent if sent else self._masks).add(forms, "")
            self.reach = max(self.reach, *map(len, forms))

    def mask_near_copy(self, value: str) -> None:
        self.mask(value)
        self._near_copies.add({encode(value), encode(quote(value, safe="", errors="replace"))}, value)

    def mask_variables(self, variables: Mapping[str, str | None]) -> None:
        for name, value in variables.items():
            for credential in credentials.in_variable(name, value or ""):
                self.mask(credential, sent=True)
                for line in credential.splitlines():
                    self.mask(line, sent=True)

    def learn(self, data: Bytes, sent: bool = False) -> set[str]:
        """Mask from now on the credentials that are known only by their place in the data. Returns all of those."""
        values: set[str] = set()
        for start, end, by_place in credentials.credentials_in(data):
            if by_place and len(values) < _LEARNT_AT_ONCE:
                values.add(data[start:end].decode(errors="replace").strip('"').replace("\\/", "/"))
        for value in values:
            if value not in self.names and not _WORDS.fullmatch(value):
                self.mask(value, sent)
        return values

    def _spans(self, data: Bytes) -> list[Span]:
        spans = _occurrences(self._forms, data) + self._stumps.spans(data)
        if self._meaning:
            spans += [(start, end, self._meaning[text]) for start, end, text in _occurrences(self._aliases, data)]
        for start, end, (value, offset) in self._likenesses.matches(data):
            spans.append((start, end, value) if offset is None else _grown(data, start, value, offset))
        if self._stems:
            spans = [(low, _past_letters(data, high) if one in self._stems else high, one) for low, high, one in spans]
        for start, end, _ in credentials.credentials_in(data):
            spans.append((start, end, ""))
        return spans + self._masks.matches(data)

    def find(self, data: str | Bytes) -> set[str]:
        """The values of the secrets that the data holds."""
        spans = _occurrences(self._forms, encode(data) if isinstance(data, str) else data)
        return {value for _, _, value in spans if len(value) >= SEARCHED_FROM}

    def shows_a_secret(self, data: Bytes) -> bool:
        """Whole, or what a cut has left of one."""
        return bool(self.find(data) or self._stumps.spans(data))

    def mostly(self, data: Bytes) -> set[str]:
        """The declared secrets of which the data shows the greater part, or all in another letter case."""
        alike = self._likenesses.matches(data)
        parts = [_grown(data, start, value, offset) for start, _, (value, offset) in alike if offset is not None]
        parts += [(start, end, self._meaning[text]) for start, end, text in _occurrences(self._aliases, data)]
        found = {value for _, _, (value, offset) in alike if offset is None}
        if not parts:
            return found
        wholes = _occurrences(self._forms, data) + self._near_copies.matches(data)
        shown: dict[str, set[bytes]] = {}
        for start, end, value in parts:
            if value in self.declared and not any(low < end and start < high for low, high, _ in wholes):
                shown.setdefault(value, set()).add(bytes(data[start:end]))
        for value, pieces in shown.items():
            telling = encode(token[1] if (token := _JWT.fullmatch(value)) else value)
            if 2 * sum(len(piece) for piece in pieces if piece in telling) > len(telling) or any(
                telling[: len(telling) // 2 + 1] in piece for piece in pieces
            ):
                found.add(value)
        return found

    def locate(self, data: Bytes) -> dict[str, str]:
        """As `find`, with the first line that holds each, redacted."""
        lines = {}
        for start, end, value in sorted(_occurrences(self._forms, data)) if len(data) >= SEARCHED_FROM else ():
            if len(value) >= SEARCHED_FROM and value not in lines:
                lines[value] = self._line(data, start, end)
        return lines

    def _line(self, data: Bytes, start: int, end: int) -> str:
        """What stands near a stretch on its line, redacted."""
        low = max(start - _AROUND, data.rfind(b"\n", max(0, start - _AROUND), start) + 1)
        high = data.find(b"\n", end, end + _AROUND)
        high, floor = end + _AROUND if high < 0 else high, max(0, low - self.reach)
        line = self._replaced(data[floor : high + self.reach], low - floor, high - floor)
        before = cuts.MARK if data[max(0, low - 1) : low].strip() else ""
        after = cuts.MARK if data[high : high + 1].strip() else ""
        return f"{before}{line}{after}".strip()

    def unmask(self, text: str) -> set[str]:
        """The secrets that a model's words give away in disguise. Those words are redacted from now on."""
        while self._undisguised:
            self._disguises.add(*self._undisguised.pop())
        found = self._disguises.find(text)
        for value, stretch in found:
            self._alias(value, stretch)
        return {value for value, _ in found}

    def _tells(self, decoded: bytes) -> bool:
        """Whether what some base64 spells has a credential. For a secret, its own forms in base64 are searched for."""
        return bool(credentials.credentials_in(decoded) or self._masks.matches(decoded) or self._sent.matches(decoded))

    def _replaced(self, data: Bytes, start: int, end: int) -> str:
        """Part of the data, redacted. A secret that only reaches into the part is replaced too."""
        spans = self._spans(data) + self._sent.matches(data)
        for low, high, decoded in credentials.base64_runs(data):
            if _GZIP in data[low:high] or self._tells(decoded):
                spans.append((low, high, ""))
        if not spans:
            return data[start:end].decode("utf-8", "replace")
        if b"[" in data:  # a short secret may be part of a marker from an earlier pass
            marked = {position for marker in _MARKER.finditer(data) for position in range(*marker.span())}
            spans = [span for span in spans if len(span[2]) >= SEARCHED_FROM or not marked.issuperset(range(*span[:2]))]
        pieces: list[Bytes] = []
        position = start
        for low, high, value in _joined(spans):
            if high > position and low < end:
                pieces += [data[position:low], encode(self.marker(value) if value else HIDDEN)]
                position = high
        return b"".join([*pieces, data[position:end]]).decode("utf-8", "replace")

    def redact(self, text: str | Bytes) -> str:
        data = encode(text) if isinstance(text, str) else text
        return self._recurring(bytes(data)) if len(data) <= credentials.RECURRING else self._redact(data)

    def _redact(self, data: Bytes) -> str:
        return self._replaced(data, 0, len(data))

    def holds(self, text: str) -> bool:
        """Whether there is a secret or a credential in some text. A short secret counts only as a word of its own."""
        words = _APART.split(text)
        return any(
            not value or (not self.owners(value) and (len(value) >= SEARCHED_FROM or value in words))
            for _, _, value in self._spans(encode(text))
        )

    def tail(self, data: Bytes, limit: int) -> str:
        """The last `limit` bytes, redacted."""
        data = data[-limit - self.reach :]
        return self._replaced(data, max(0, len(data) - limit), len(data))

    def excerpt(self, data: str | Bytes, limit: int, dropped: int = 0) -> str:
        """The start and the end, `limit` bytes in all, redacted. `dropped` bytes are already gone from the middle."""
        data = encode(data) if isinstance(data, str) else data
        if len(data) <= limit and not dropped:
            return self.redact(data)
        half = limit // 2
        head, tail = data[: half + self.reach], data[-half - self.reach :]
        cut = cuts.mark(len(data) + dropped - 2 * half)
        return self._replaced(head, 0, half) + cut + self._replaced(tail, len(tail) - half, len(tail))

    def without_broken_end(self, text: str) -> str:
        """For text that broke off: redact an end that is the start of a secret."""
        for value in self.names:
            stem, floor = value[:SEARCHED_FROM], max(0, len(text) - len(value))
            while (start := text.find(stem, floor)) >= 0:
                if value.startswith(text[start:]):
                    return text[:start] + self.marker(value)
                floor = start + 1
        return text


def _past_letters(data: Bytes, start: int) -> int:
    return start + len(letters[0]) if (letters := re.match(rb"[A-Za-z]+", data[start : start + 6])) else start


def _grown(data: Bytes, start: int, value: str, offset: int) -> Span:
    """The stretch of a secret that goes on, both ways, from its character `offset` at `start`."""
    whole, origin = encode(value), start - offset
    end, limit = start, min(len(data), origin + len(whole))
    while start > max(0, origin) and data[start - 1] == whole[start - 1 - origin]:
        start -= 1
    while end < limit and data[end] == whole[end - origin]:
        end += 1
    return start, end, value


def _occurrences(needles: Needles[Form], data: Bytes) -> list[Span]:
    spans = _as_it_stands(needles, data)
    if needles and (plain := colours.without_codes(data)) and (coloured := _as_it_stands(needles, plain)):
        places = colours.places(data, [position for start, end, _ in coloured for position in (start, end - 1)])
        spans = list({*spans, *((places[start], places[end - 1] + 1, value) for start, end, value in coloured)})
    return spans


def _as_it_stands(needles: Needles[Form], data: Bytes) -> list[Span]:
    """One pass finds the anchors of many forms, and each form is looked for only round those."""
    if not (anchors := needles.matches(data)):
        return []
    windows: dict[Form, list[list[int]]] = {}
    for start, end, form in anchors:
        low, high = max(0, start - form.reach), end + form.reach
        known = windows.setdefault(form, [])
        if known and known[-1][0] <= low <= known[-1][1]:
            known[-1][1] = max(high, known[-1][1])
        else:
            known.append([low, high])
    return [
        (start, end, form.value)
        for form, known in windows.items()
        for low, high in known
        for start, end in form.spans(data, low, high)
    ]


def _joined(spans: list[Span]) -> list[Span]:
    """In order. A credential that overlaps a secret becomes part of it, so that the secret's name is what shows."""
    joined: list[Span] = []
    for low, high, value in sorted(spans, key=lambda span: (span[0], -span[1])):
        if joined and low < joined[-1][1] and not (value and joined[-1][2]):
            first = joined.pop()
            low, high, value = first[0], max(high, first[1]), first[2] or value
        joined.append((low, high, value))
    return joined
