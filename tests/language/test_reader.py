import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.language import files
from matrix.language.errors import LoadError
from matrix.language.reader import read_yaml
from matrix.language.values import as_text
from tests.strategies import json_values, yaml_like


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((word, word) for word in ("no", "on", "12:30", "2026-01-01", "1_000", "0b1", "1.2.3", "=")),
        *(("0777", 777), ("0o17", 15), ("0x1F", 31), ("1e3", 1000.0), ("~", None), ("TRUE", True), ("!!str 1", "1")),
    ],
)
def test_scalars_are_yaml_1_2(written, meant):
    value = read_yaml(f"key: {written}", "f")["key"]
    assert value == meant and isinstance(value, type(meant))


def test_numbers_remember_their_spelling_and_keys_are_text():
    document = read_yaml("{200: 1.10, true: 0755}", "f")
    assert {key: as_text(value) for key, value in document.items()} == {"200": "1.10", "true": "0755"}


def test_merges_yield_to_own_keys_and_to_earlier_merges():
    document = read_yaml("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 3, <<: [*a, *b]}", "f")
    assert document["c"] == {"x": 3, "y": 1, "z": 2}
    assert document["c"].places["z"].line == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f:3: the key `a` is repeated; it is also on line 1"),
        ("a:\n\tb: 1", "f:2: .*not tabs"),
        ("a:\u00a01\nb: 2", "f:2: .*line 1 has a no-break space"),
        ("```yaml\na: 1\n```", "f:1: .*Markdown fence"),
        ("a: {b: $.c[0]}", "f:1: .*quote a JSONPath"),
        ("a: [x, ${{ vars.b }}]", "f:1: .*quote a value"),
        ("a: {{ b }}", "f:1: a key must be text"),
        ("a: &a [*a]", "f:1: the alias"),
        ("a: !!python/object:os.system x", "f:1: the YAML tag"),
        ("a: 1\n---\nb: 2", "f:3: a second YAML document"),
        ("a: 1\nb: \x01", "f:2: holds a control character"),
        ("[" * 101 + "]" * 101, "nesting"),
        ("a: &a " + "[" * 60 + "]" * 60 + "\nb: " + "[" * 60 + "*a" + "]" * 60, "f:2: nesting"),
        (
            "a0: &a0 [1, 2]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, {{k: *a{n - 1}}}]\n" for n in range(1, 40)),
            "f:18: aliases add more than the limit",
        ),
        ("a: 1\nshell: ! grep -q root users", "f:2: .*quote text that starts with `!`"),
        ('shell: ! "./check"', "f:1: .*quote text that starts with `!`"),
        ("shell: ! true", "f:1: .*quote text that starts with `!`"),
        ("<<: {a: 1}\n<<: {a: 2}", "f:2: an earlier `<<` gives `a` too"),
        ("a: 1\n<<: [1]", "f:2: `<<` merges a mapping"),
    ],
)
def test_errors_name_the_line_and_the_cause(text, message):
    with pytest.raises(LoadError, match=message):
        read_yaml(text, "f")


@given(json_values, st.booleans(), st.sampled_from([None, 2, "\t"]))
def test_json_reads_as_json_does(value, only_ascii, indent):
    assert read_yaml(json.dumps([value], ensure_ascii=only_ascii, indent=indent), "f") == [value]


@given(yaml_like)
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        read_yaml(text, "f")
    except LoadError as error:
        assert 1 <= error.problems[0].place.line <= len(text.splitlines()) + 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, encoding, newline):
    (tmp_path / "f").write_bytes(f'export A="é b"{newline}# note{newline}B=$A{newline}'.encode(encoding))
    assert files.read_env_file(tmp_path / "f") == {"A": "é b", "B": "$A"}


@pytest.mark.parametrize(
    ("data", "message"),
    [("A=1\nB=é".encode("cp1252"), "f:2: this is not UTF-8"), ("A=1".encode("utf-16-le"), "f:1: .*UTF-16")]
    + [
        (b"A=1\n\n" + line, "f:3: is not a NAME=VALUE line; check the `=` and the quotes$")
        for line in (b'B="x', b"B: x")
    ],
)
def test_an_unreadable_env_file_names_the_cause_and_not_the_value(tmp_path, data, message):
    (tmp_path / "f").write_bytes(data)
    with pytest.raises(LoadError, match=message):
        files.read_env_file(tmp_path / "f")


def test_a_tag_may_mark_text_and_merges_that_agree_may_be_repeated():
    assert read_yaml("[! 0755, ! '*', !!str true]", "f") == ["0755", "*", "true"]
    assert read_yaml("<<: {a: 1, b: 1}\n<<: {a: 1, b: 2, c: 3}\nb: 4", "f") == {"a": 1, "b": 4, "c": 3}
