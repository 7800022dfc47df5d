"""The `form` action."""

from collections.abc import Mapping
from typing import Any, Final, NotRequired, TypedDict
from urllib.parse import urlsplit

from matrix.expect.observation import Observation
from matrix.kinds.actions.http import CHECKS
from matrix.kinds.context import Context
from matrix.kinds.descriptors import Action
from matrix.kinds.drivers import http, replies
from matrix.kinds.drivers.browsing import Browser, best
from matrix.language.errors import Inconclusive
from matrix.language.fields import PARAMETERS, REQUEST_FIELDS, REQUEST_RULES
from matrix.language.forms import Form, Page
from matrix.language.shapes import Field, Obj


class FormStep(TypedDict):
    form: Mapping[str, Any]
    expect: NotRequired[Mapping[str, Any]]


def _listed(names: set[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def _is_the_same(form: Form, submitted: Form, fields: Mapping[str, Any]) -> bool:
    """A form that is shown again may have gained a field, such as a captcha."""
    action, earlier = (urlsplit(one.submission({}, False).url).path for one in (form, submitted))
    typed = submitted.taken(fields, False).keys()
    return form.names == submitted.names or (action == earlier and bool(typed) and typed <= form.names)


async def _fill_in(browser: Browser, fields: Mapping[str, Any]) -> tuple[Page, list[Form], set[str], bool]:
    """Returns the last page, the forms that were filled in, the fields that none had, and whether one was away."""
    left, submitted, away = set(fields), list[Form](), False
    while True:
        page, at_home = browser.page(), not browser.is_away
        forms = [one for one in page.forms if one.automatic or one.taken(fields, at_home).keys() & left]
        if not fields and not submitted and len(page.forms) == 1:
            forms = page.forms
        if form := best(forms, fields, at_home):
            left -= form.taken(fields, at_home).keys()
            submitted += [form] if not form.automatic or not fields else []
            away |= not at_home
            await browser.submit(form, fields, at_home)
        elif page.onward:
            await browser.go({"url": page.onward})
        else:
            break
    if not submitted:
        wanted = f"no form has {_listed(left)}" if fields else "without `fields`, the page must have just one form"
        raise Inconclusive(f"{wanted}: {browser.describe(page)}")
    return page, submitted, left, away


async def _observe(step: FormStep, context: Context, seen: Observation) -> None:
    fields, expect = step["form"].get("fields", {}), step.get("expect", {})
    browser = Browser(context, seen, step["form"].get("target"))
    try:
        await browser.go({key: value for key, value in step["form"].items() if key != "fields"})
        page, submitted, left, away = await _fill_in(browser, fields)
    finally:
        browser.rest()
    if browser.reply.ok and not (expect.keys() - {"status"} or context.capturing):
        asks_again = any("password" in form.taken(fields, False).values() for form in page.forms)
        came_back = not expect and any(_is_the_same(form, one, fields) for form in page.forms for one in submitted)
        if asks_again or came_back or (away and browser.is_away and page.forms):
            advice = "check `fields` and add what it asks for, or if this page is meant, expect its `body`"
            raise Inconclusive(f"it could not get past a page; {advice}: {browser.describe(page)}")
    if left and not away:  # a provider elsewhere may well leave out a page, such as that of a consent
        raise Inconclusive(f"no form had {_listed(left)}; in the end, {browser.describe(page)}")


_FORM: Final = Obj(
    "form",
    {
        **{key: REQUEST_FIELDS[key] for key in ("target", "path", "url")},
        "fields": Field(PARAMETERS, "What to fill in, by name; the form's other fields keep their values"),
    },
    *REQUEST_RULES,
)
ACTION: Final = Action(
    value=Field(_FORM, "Fetch a page, fill in and submit its form, and follow where that leads"),
    observe=_observe,
    checks={**replies.CHECKS, "cookies": CHECKS["cookies"]},
    default=lambda expect: {"status": None},
    text="body",
    stand_in=http.answered_by_stand_in(_observe),
)
