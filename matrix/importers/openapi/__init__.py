"""OpenAPI: rows for every operation that requires a credential."""

from matrix.importers.credentials import Credentials
from matrix.importers.draft import Draft, Options, Source
from matrix.importers.openapi.chains import Chains
from matrix.importers.openapi.existing import Existing
from matrix.importers.openapi.rows import Rows
from matrix.importers.openapi.security import SECURED_HELP, Security
from matrix.language.errors import UsageError, nearest
from matrix.language.loose import mapping, words
from matrix.language.names import is_among
from matrix.language.openapi import Description, Operation
from matrix.language.values import plural


def _check(options: Options, operations: list[Operation]) -> None:
    for flag, patterns in (("--only", options.only), ("--public", options.public)):
        for pattern in patterns:
            if not any(is_among([pattern], operation.route) for operation in operations):
                raise UsageError(f"{flag} '{pattern}' matches no operation; write paths as the description does")
    names = {name for operation in operations for _, name in operation.parameters}
    for name, value in options.value.items():
        if name not in names and not any(f"{{{name}}}" in operation.path for operation in operations):
            raise UsageError(f"--value: no operation has a parameter `{name}`{nearest(name, names)}")
        if Credentials().is_one(name, value):
            raise UsageError(f"--value {name} looks like a credential, and would be written out; use --credential")


def _describe_target(draft: Draft, public: list[str]) -> None:
    """So that a route which is added later, and has no row, is a caveat."""
    options, targets = draft.source.options, list(draft.sections["targets"].values())
    if len(targets) == 1 and not options.only:
        targets[0]["openapi"] = options.from_folder(draft.source.path)
        if patterns := [*options.public, *(route for route in public if len(route.split()) == 2)]:
            targets[0]["public"] = patterns


def read(source: Source) -> Draft | None:
    document, options = mapping(source.document), source.options
    if document.keys().isdisjoint(("openapi", "swagger")) or not isinstance(document.get("paths", {}), dict):
        return None
    draft = Draft(source, words(mapping(document.get("info")).get("title")) or source.path.stem)
    draft.sections |= {"vars": {}, "secrets": {}, "targets": {}}
    description = Description(document, draft.notes)
    operations, security = list(description.operations()), Security(description, options.secured)
    _check(options, operations)
    existing = Existing(options.add_to, operations) if options.add_to else None
    wanted = [one for one in operations if options.keeps(one.route) and not is_among(options.public, one.route)]
    public = [one for one in wanted if security.ways(one) is None]
    if len(public) == len(wanted) and not existing:
        raise UsageError(
            f"{source.path} declares no security: none of {len(wanted)} operations needs a credential.\n"
            f"To treat every operation as secured, add --secured bearer (or {SECURED_HELP.partition(', ')[2]})"
        )
    if left_out := len(operations) - len(wanted):
        draft.notes.append(f"No rows for {plural(left_out, 'operation')} that --only or --public leaves out.")
    if existing:
        new = [one for one in wanted if one.route not in existing.routes]
        draft.notes.append(f"{options.add_to} already has {plural(len(wanted) - len(new), 'operation')}.")
        wanted, public = new, [one for one in public if one.route not in existing.routes]
    rows = Rows(description, draft, security.real(options.credential, wanted), existing)
    if existing and existing.owner:
        chains = Chains(description, operations, draft, existing, security, rows.values)
        rows.lacking += chains.write([one for one in wanted if security.ways(one) is not None])
        wanted = []
    controlled = bool(existing.owner or existing.has_denied) if existing else bool(options.credential)
    for operation in wanted:
        if (ways := security.ways(operation)) is not None:
            (rows.add_denied if controlled else rows.add_refusals)(operation, ways)
    if controlled:
        rows.add_alternatives()
        rows.name_what_lacks("their rows are `todo`")
        draft.sections["defaults"] = {"level": "security"}
        _describe_target(draft, [one.route for one in public])
    else:
        rows.name_what_lacks("theirs are invented, and may be answered 404")
        draft.fill_in.append(
            "A control for each route: these rows also pass on a server that refuses everyone. --credential adds one."
        )
    if public:
        routes = [f"{one.route} (optional)" if security.is_optional(one) else one.route for one in public]
        draft.notes.append(f"No rows for what needs no credential: {', '.join(routes)}.")
    if 2 * sum("todo" in row for row in draft.rows) > len(draft.rows):
        draft.fill_in.append(
            "Most rows are `todo`: a description holds no requests that work. Your end-to-end tests do, and one "
            "`suite` row tries them all (docs/suite.md)."
        )
    return draft
