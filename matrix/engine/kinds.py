"""The kinds that a run uses. A caller may hand the engine others in their place, as the audit does."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from matrix.assistants.protocols import PROTOCOLS
from matrix.expect.observation import Observation
from matrix.kinds.context import Context, Identity, Talk
from matrix.kinds.descriptors import Action, Look, Protocol, Reading, Source, Witness, kind_of
from matrix.kinds.sources import SOURCES
from matrix.kinds.witnesses import WITNESSES
from matrix.language.errors import Inconclusive, NotSent
from matrix.plan.actions import ACTIONS


class Kinds(Struct, frozen=True):
    actions: Mapping[str, Action[Any]] = field(default_factory=lambda: ACTIONS)
    protocols: Mapping[str, Protocol] = field(default_factory=lambda: PROTOCOLS)
    witnesses: Mapping[str, Witness] = field(default_factory=lambda: WITNESSES)
    sources: Mapping[str, Source] = field(default_factory=lambda: SOURCES)

    def start_conversation(self, spec: Mapping[str, Any]) -> Talk:
        return self.protocols[spec["protocol"]].start(spec)

    async def read_witness(
        self, name: str, context: Context, seen: Observation, second: bool = False, in_full: bool = True
    ) -> Reading:
        own, definition = Observation(), context.definition("witnesses", name)
        try:
            context = replace(context, identity=Identity())  # it must not see less because the row is someone else
            if "as" in definition:
                context = context.acting(
                    await context.resources.users.identity(context.scope.render(definition["as"]), context)
                )
            look = Look(name, context.scope.render(definition), second, in_full)
            return await kind_of(definition, self.witnesses).read(look, context, own)
        except NotSent as problem:
            raise NotSent(f"witness `{name}`: {problem}") from None
        except Inconclusive as problem:
            raise Inconclusive(f"witness `{name}` cannot be read: {problem}") from None
        finally:
            for channel in own.channels:
                channel.witnessed = True
            seen.absorb(own, f"witness `{name}`")
            seen.relies_on += [one for one in own.relies_on if in_full or one["kind"] == "step"]
            if in_full:
                seen.reproduce = own.reproduce
