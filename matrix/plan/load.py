"""The way into the package: a file and a profile give a Plan, or every problem at once."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from matrix.language.errors import LoadError, Problem, UsageError
from matrix.language.reader import Map
from matrix.language.shapes import Later, Notes, Use
from matrix.language.templates import Template
from matrix.language.types import Key, Plan, Stage
from matrix.plan import links, model
from matrix.plan.abuse import Packs
from matrix.plan.attacks import Attacks
from matrix.plan.catalog import read_catalog
from matrix.plan.definitions import Definitions, listens, unknown
from matrix.plan.document import Document
from matrix.plan.routines import Routines, link_users
from matrix.plan.rows import RowBuilder
from matrix.plan.selectors import index_of, matching
from matrix.plan.walk import Walk
from matrix.results.format import CAVEATS


class Matrix:
    """A matrix file, read once. It gives a Plan for each profile."""

    def __init__(
        self, path: Path, attacks: Attacks, overrides: Mapping[str, Any] | None = None, needs_rows: bool = True
    ) -> None:
        self._attacks, self._needs_rows = attacks, needs_rows
        self.document = Document(path)
        self._catalog = read_catalog(self.document)
        self.overrides = overrides or {}
        self.profiles: list[str] = list(self.document.sections["profiles"]) or ["default"]

    def plan(self, profile: str | None = None, overrides: Mapping[str, Any] | None = None) -> Plan:
        if profile is not None and profile not in self.profiles:
            raise UsageError(f"--profile: {unknown('profiles', profile, self.profiles)}")
        return self._build(profile or self.profiles[0], {**self.overrides, **(overrides or {})})

    def _build(self, profile_name: str, overrides: Mapping[str, Any]) -> Plan:
        document, settings = self.document, self.document.settings
        profile = document.sections["profiles"].get(profile_name) or Map(document.start)
        definitions = Definitions(document, profile, self._catalog, overrides)
        problems, proof = definitions.problems, settings.get("proof") or {}
        notes = Notes(problems)
        hosts = None
        if "hosts" in profile:
            shape = model.PROFILE.fields["hosts"].shape
            assert isinstance(shape, Later)
            hosts = shape.shape.compile(profile["hosts"], "hosts", profile.places["hosts"], notes)
        jobs = settings.get("jobs", 8)
        if isinstance(jobs, Template):
            jobs = definitions.static(jobs, definitions.vars, "`jobs`", jobs.place)
        stages = [stage for stage in proof.get("stages") or () if stage]
        plan = Plan(
            root=document.root,
            file=document.file,
            name=settings.get("name", document.root.name),
            profile=profile_name,
            profiles=self.profiles,
            jobs=jobs,
            definitions=definitions.compiled | {"vars": definitions.vars},
            overrides=overrides,
            services=_services(definitions.compiled["services"], profile.get("services")),
            hosts=hosts,
            judge=settings.get("judge"),
            artifacts=definitions.compiled["artifacts"],
            stages=[
                Stage(stage.get("title") or f"Stage {number}", stage.get("profile"), stage.get("tests") or [])
                for number, stage in enumerate(stages, 1)
            ],
            mutants=document.sections["mutants"],
            files=document.digests,
            revisions={key: (revision.file, revision.digest) for key, revision in self._catalog.items()},
            read_only=bool(profile.get("read_only")),
            disposable=profile.get("disposable"),
            strict=_strict(proof.get("strict", True)),
            inputs=proof.get("inputs") or [],
            accepted=[(gap["kind"], gap["row"], gap["subject"]) for gap in document.accepted.get(profile_name, ())],
        )
        plan.default_assistant = _default_assistant(plan)
        builder = RowBuilder(document, definitions, plan, self._attacks)
        routines = Routines(builder, settings)
        entries = builder.compile(routines.captured, Packs(definitions, plan, self._catalog))
        builder.sequencer.check_flows()
        routines.link()
        builder.expand(entries)
        definitions.check(builder.supplied)
        plan.uses = _standing_uses(plan, definitions, notes.uses, document.uses)
        problems += link_users(plan, definitions)
        plan.uses = plan.uses.union(*(row.uses for row in (plan.setup, plan.cleanup) if row))
        problems += _link_after(plan, builder)
        problems += links.link_needs(plan, builder.ids)
        problems += links.check_captures(plan, builder.needs_used)
        problems += links.check_steps(plan, self._attacks)
        problems += self._check_selections(plan, stages, builder)
        if self._needs_rows and not document.tests and not document.problems:
            problems.append(Problem(document.start, "there are no rows; add some under `tests`"))
        if problems or document.problems:
            raise LoadError([*document.problems, *problems])
        links.link_canaries(plan, definitions)
        return plan

    def _check_selections(self, plan: Plan, stages: list[Map], builder: RowBuilder) -> Iterator[Problem]:
        mutants = [mutant for mutant in plan.mutants.values() if mutant]
        for owner, key in [*((stage, "tests") for stage in stages), *((mutant, "caught_by") for mutant in mutants)]:
            try:
                if (
                    owner.get(key)
                    and all(owner[key])
                    and builder.ids.keys() <= {row.base for row in plan.rows.values()}
                ):
                    matching(plan, owner[key])
            except UsageError as error:
                yield Problem(owner.places[key], str(error))
        for stage in stages:
            if stage.get("profile") not in (None, *self.profiles):
                yield Problem(stage.places["profile"], unknown("profiles", stage["profile"], self.profiles))
        profiles = [profile for profile in self.document.sections["profiles"].values() if profile]
        known = {
            *plan.definitions["vars"],
            *builder.supplied,
            *(name for p in profiles for name in p.get("vars") or ()),
        }
        for mutant in mutants:
            for name in filter(None, (mutant.get("vars") or {}).keys() - known):
                yield Problem(mutant.places["vars"], unknown("vars", name, known))


def _strict(setting: bool | Map | None) -> list[str]:
    excused = setting.get("except") or () if isinstance(setting, Map) else ()
    return [kind for kind in CAVEATS if setting and kind not in excused]


def _link_after(plan: Plan, builder: RowBuilder) -> Iterator[Problem]:
    found: dict[tuple[str, ...], set[str]] = {}
    index = index_of(plan)
    for row in [row for row in plan.rows.values() if row.spec.get("after")]:
        selectors = tuple(filter(None, row.spec["after"]))
        try:
            if selectors not in found:
                found[selectors] = matching(plan, selectors, index)
            row.after = tuple(name for name in found[selectors] if plan.rows[name].base != row.base)
        except UsageError as error:
            if builder.ids.keys() <= {one.base for one in plan.rows.values()}:  # else a row did not load
                yield Problem(row.spec.places["after"], f"`after`: {error}")


def _services(defined: Mapping[str, Any], chosen: list[str] | None) -> list[str]:
    """The services that a profile starts, with those that they need."""
    wanted = list(defined if chosen is None else chosen)
    for name in wanted:
        wanted += [need for need in (defined.get(name) or {}).get("needs") or () if need not in wanted]
    return [name for name in defined if name in wanted]


def _default_assistant(plan: Plan) -> str | None:
    """The only assistant, leaving aside the judge and the catalog."""
    names = [name for name in plan.definitions["assistants"] if ("assistants", name) not in plan.revisions]
    others = [name for name in names if not plan.judge or name != plan.judge.get("assistant")]
    return next((found[0] for found in (others, names) if len(found) == 1), None)


def _standing_uses(plan: Plan, definitions: Definitions, of_profile: list[Use], of_files: list[Use]) -> frozenset[Key]:
    Walk(definitions, definitions.vars, {}, set()).follow(of_files, frozenset())
    keys = {("services", name) for name in plan.services} | {("secrets", name) for name in plan.definitions["secrets"]}
    keys |= {("witnesses", name) for name, spec in plan.definitions["witnesses"].items() if listens(spec)}
    keys |= {("models", name) for name in plan.definitions["models"]}
    keys |= {("targets", name) for name, spec in plan.definitions["targets"].items() if spec and "openapi" in spec}
    walk = Walk(definitions, definitions.vars, {}, keys)
    walk.follow(of_profile, frozenset())
    keys_reached: frozenset[Key] = walk.finish().keys
    for use in walk.needs:
        definitions.problem(
            use.place, f"`{use.name}` has a value only in a row, and this is needed before any row runs"
        )
    return keys_reached
