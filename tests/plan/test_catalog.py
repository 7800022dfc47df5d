import pytest

from matrix.language.errors import LoadError


def test_a_credential_must_be_a_reference(load):
    tool = "http:\n  url: http://127.0.0.1\n  headers: {X-Api-Key: sk-123456789}"
    with pytest.raises(LoadError, match=r"tools/t@1.yaml:3: `X-Api-Key` looks like a credential") as caught:
        load("catalog: c\ntests: [{id: A, shell: x}]", files={"c/tools/t@1.yaml": tool})
    assert "sk-123" not in str(caught.value)


def test_an_old_revision_may_name_what_is_gone_until_it_is_used(load):
    files = {"c/agents/a@1.yaml": "{protocol: openai, target: retired, model: m}"}
    assert load("catalog: c\ntests: [{id: A, shell: x}]", files=files).rows
    with pytest.raises(LoadError, match=r"a@1.yaml:1: there is no target `retired`"):
        load("catalog: c\ntests: [{id: A, say: x, to: a@1}]")


@pytest.mark.heavy
def test_against_a_git_ref_from_a_subfolder(project):
    project.write("app/matrix.yaml", "version: 1\ncatalog: c\ntests: [{id: A, each: d@1, shell: 'true'}]")
    kept, other = project.write("app/c/datasets/d@1.yaml", "- {n: 1}\n"), project.write("app/c/datasets/e@1.yaml", "[]")
    project.call(
        "bash", "-ec", "git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm first"
    )
    kept.write_bytes(b"- {n: 1}\r\n")  # as a checkout on Windows has it
    assert project.matrix("validate", "-f", "app", "--against", "HEAD").code == 0
    revisions = project.matrix("run", "-f", "app", "--out", "out").results["run"]["revisions"]
    assert [revision["name"] for revision in revisions] == ["d@1"]
    kept.write_text("- {n: 2}\n")
    other.unlink()
    outcome = project.matrix("validate", "-f", "app", "--against", "HEAD")
    assert outcome.code == 2 and "d@1 was published at HEAD and has changed" in outcome.stderr
    assert "e@1 was published at HEAD and is gone" in outcome.stderr
    assert "knows no commit" in project.matrix("validate", "-f", "app", "--against", "nowhere").stderr
