import re
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.language import scalars
from matrix.language.errors import Inconclusive, Place
from matrix.language.queries import query
from matrix.language.shapes import DATA, Notes
from matrix.language.templates import Scope
from tests.strategies import made_of


def render(shape, text, captured=None, **variables):
    notes = Notes([])
    compiled = shape.compile(text, "key", Place("f", 1), notes)
    assert not notes.problems
    return Scope({"vars": variables}, captured or {}).render(compiled)


def test_a_whole_template_keeps_its_type_and_dots_reach_inside():
    assert render(DATA, "${{ vars.a.0.b }}", a=[{"b": [1]}]) == [1]
    assert render(DATA, "${{vars.a}} $${{ vars.a }}", a=True) == "true ${{ vars.a }}"
    with pytest.raises(Inconclusive, match=r"`vars\.a\.b` has no value"):
        render(DATA, "x${{ vars.a.b }}", a={})


def test_a_pattern_from_the_file_is_a_pattern_and_one_from_a_target_is_text():
    assert render(scalars.REGEX, "${{ vars.p }}", p="a.c") == "a.c"
    assert render(scalars.REGEX, "${{ vars.p }}", {"p": "a.c"}) == r"a\.c"


def test_the_files_own_path_is_sent_as_written():
    assert render(scalars.PATH, "/files/${{ vars.p }}", p="../%2e") == "/files/../%2e"


@given(st.text())
def test_a_value_is_never_expanded(text):
    assert render(DATA, "<${{ vars.x }}>", {"x": "${{ vars.y }}" + text}) == "<${{ vars.y }}" + text + ">"


@given(made_of(*".*[]()\\^$|?+{}# \n", "(?i)"))
def test_text_stays_text_in_a_regex(text):
    expression = render(scalars.REGEX, "a${{ vars.x }}b", x=text)
    assert re.fullmatch(expression, f"a{text}b") and not re.fullmatch(expression, f"a{text}~b")


@given(made_of(*"'\"\\[]*.@ \n", "' || @.id != '"), st.sampled_from(["'", '"', ""]))
def test_text_stays_text_in_a_jsonpath(text, quote):
    document = {"items": [{"id": text}, {"id": text + "x"}], "by": {text: 1, text + "x": 2}}
    path = render(scalars.JSONPATH, f"$.items[?@.id == {quote}${{{{ vars.x }}}}{quote}]", x=text)
    assert query(path).all(document) == [{"id": text}]
    assert query(render(scalars.JSONPATH, "$.by.${{ vars.x }}", x=text)).all(document) == [1]


@given(made_of(*"'\"\\[]*.@ -_a1名"), st.sampled_from(["$.by.", "$..", "$.*."]))
def test_a_template_that_ends_a_member_name_stays_in_that_name(text, stem):
    document = {"by": {f"user_{text}": 1, f"user_{text}x": 2}}
    assert query(render(scalars.JSONPATH, stem + "user_${{ vars.x }}", x=text)).all(document) == [1]


@pytest.mark.parametrize("path", ["$.名前.이름", "$..이름", "$[?@.이름 == 'a.名前'].이름", "$['名前'].이름"])
def test_member_names_in_any_script(path):
    assert query(path).all({"名前": {"이름": "a.名前"}}) == ["a.名前"]


@given(made_of(*"/?#&=%@ \r\n").filter(bool))
def test_a_targets_text_stays_within_its_segment_or_parameter(text):
    found = re.fullmatch(
        r"/a/([\w.~%-]*)/b\?q=([\w.~%-]*)", render(scalars.PATH, "/a/${{ vars.x }}/b?q=${{ vars.x }}", {"x": text})
    )
    assert [unquote(part) for part in found.groups()] == [text, text]


@given(
    made_of("${{", "}}", "$", " ", "vars", ".", "a", "0", "needs", "'", "["),
    st.sampled_from(["TEXT", "REGEX", "JSONPATH", "PATH"]),
)
def test_any_text_compiles_to_text_or_gives_a_problem(text, shape):
    notes = Notes([])
    compiled = getattr(scalars, shape).compile(text, "key", Place("f", 1), notes)
    try:
        assert notes.problems or isinstance(Scope({"vars": {"a": ["x"]}}).render(compiled), str)
    except Inconclusive as problem:
        assert "value" in str(problem)


@pytest.mark.parametrize(("given", "meant"), [("true", True), ("FALSE", False), (True, True)])
def test_a_flag_may_be_spelled_by_a_var(given, meant):
    assert render(scalars.FLAG, "${{ vars.x }}", x=given) is meant


@pytest.mark.parametrize("given", ["", "yes", "0", 1])
def test_no_other_value_is_taken_for_a_flag(given):
    with pytest.raises(Inconclusive, match="must be true or false"):
        render(scalars.FLAG, "${{ vars.x }}", x=given)


def test_a_captured_value_in_a_url_may_be_a_whole_link():
    assert render(scalars.URL, "http://shop/${{ vars.link }}", {"link": "a/b?c=d"}) == "http://shop/a/b?c=d"


@given(made_of(*"/?#\\.a"))
def test_a_targets_text_stays_within_a_segment_that_it_is_part_of(text):
    path = render(scalars.PATH, "/files/report-${{ vars.x }}.pdf", {"x": f"a{text}"})
    name = path.removeprefix("/files/")
    assert not set("/?\\") & set(name) and unquote(name) == unquote(f"report-a{text}.pdf")


@pytest.mark.parametrize("text", ["/../admin", "?admin=1"])
def test_a_prefix_of_an_id_is_not_carried_on_by_a_link(text):
    assert render(scalars.PATH, "/users/user-${{ vars.x }}", {"x": text}).startswith("/users/user-%")


@pytest.mark.parametrize("after", ["", "/notes", "?a=b"])
@pytest.mark.parametrize("text", ["", ".", ".."])
def test_a_targets_text_that_would_name_a_parent_is_not_sent(text, after):
    with pytest.raises(Inconclusive, match="would name another resource"):
        render(scalars.PATH, "/users/${{ vars.x }}" + after, {"x": text})
    assert render(scalars.PATH, "/users/${{ vars.x }}a" + after, {"x": text}) == f"/users/{text}a{after}"
    assert render(scalars.PATH, "/users?from=/${{ vars.x }}", {"x": text}) == f"/users?from=/{text}"


@pytest.mark.parametrize("text", ["", "."])
def test_a_link_or_a_tools_argument_may_mean_here(text):
    assert render(scalars.PATH, "/${{ vars.x }}", {"x": text}) == f"/{text}"
    compiled = scalars.PATH.compile("/files/${{ args.x }}", "key", Place("f", 1), Notes([]))
    assert Scope({"args": {"x": text}}).render(compiled) == f"/files/{text}"


@pytest.mark.parametrize(("before", "text"), [("", "notes/1?a=b"), ("/v1", "/notes/1?a=b"), ("/v1", "?a=b/c")])
def test_a_targets_link_may_carry_a_path_on(before, text):
    assert render(scalars.PATH, before + "${{ vars.x }}#", {"x": text}) == f"{before}{text}#"
