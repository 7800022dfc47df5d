"""Runs every example in the manual. docs/development.md explains the words on the fences."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support import ROOT, TOKEN, wait_for

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ADDRESS = "127.0.0.1:8000"
VARYING = (r"127\.0\.0\.1:\d+", r"\d{8}-\d{6}-[0-9a-f]{6}", r"\d{4}-\d\d-\d\dT[\d:.]+Z", r"\b[\d.]+m?s\b", r"OPS-\d+")


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def fences(page):
    for token in tokens(page):
        if token.type == "fence":
            language, *words = shlex.split(token.info)
            yield language, dict(word.partition("=")[::2] for word in words), token.content


def shows(expected, output):
    expected, output = (re.sub(" +", " ", re.sub("|".join(VARYING), "#", text)) for text in (expected, output))
    lines = iter(line.strip() for line in output.splitlines())
    patterns = [".*".join(map(re.escape, line.strip().split("…"))) for line in expected.splitlines() if line != "…"]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def test_output_is_compared_by_whole_lines_in_order():
    assert shows("a in 2s\n…\nc…", "a  in 40ms\nb\nc d")
    assert not shows("c\na", "a\nc") and not shows("PROVEN", "NOT PROVEN") and not shows("1 passed", "2 passed")


@pytest.fixture
def shop(project):
    """The address of the example shop."""
    for name in ("shop.py", "e2e.sh"):
        shutil.copy(ROOT / "examples/shop" / name, project.path)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    project.env |= {"SHOP_TOKEN": TOKEN, "SHOP_PASSWORD": "open-sesame-42", "HOME": str(project.path)}

    def listens():
        with socket.socket() as client:
            return client.connect_ex(address) == 0

    command = [sys.executable, "shop.py", str(address[1])]
    with subprocess.Popen(command, cwd=project.path, env=project.env, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(listens)
            yield f"127.0.0.1:{address[1]}"
        finally:
            process.terminate()


def run(project, script, words, program):
    env = {"MAKEFLAGS": "n"} if "dry" in words else {}
    if "needs" in words:
        env["PATH"] = f"{project.env['PATH']}{os.pathsep}{Path(program(words['needs'])).parent}"
    if "checkout" in words and not (project.path / "checkout").exists():
        ignore = shutil.ignore_patterns(".*", "reports", "tests", "__pycache__")
        shutil.copytree(ROOT, project.path / "checkout", ignore=ignore, dirs_exist_ok=True)
    *first, last = script.replace("\\\n", "").splitlines()
    lines = ["exec 2>&1", "cd checkout" if "checkout" in words else "", *first, "echo the last command", last]
    outcome = project.call("bash", "-ec", "\n".join(lines), **env)
    assert "the last command" in outcome.stdout and outcome.code == int(words.get("exit", 0)), outcome.stdout
    return outcome.stdout


@pytest.mark.heavy
@pytest.mark.parametrize("page", [page for page in PAGES if any(fences(page))], ids=lambda page: page.name)
def test_examples(page, project, shop, program):
    output, unused = "", set()
    for language, words, content in fences(page):
        if name := words.get("file") or words.get("add"):
            if "checkout" in words:
                run(project, "true", words, program)
                name = f"checkout/{name}"
            before = (project.path / name).read_text() if "add" in words else ""
            project.write(name, (before + content.replace(ADDRESS, shop)).encode())
            unused.add(name)
        elif "from" in words:
            assert content in (ROOT / words["from"]).read_text()
        elif "by_hand" in words:  # it takes minutes or a person, so the test checks only that its files exist
            assert all((ROOT / path).exists() for path in re.findall(r"\btests/\S+", content))
        elif language == "sh":
            output, unused = run(project, content, words, program), set()
        else:
            assert language == "text", f"nothing tests this block:\n{content}"
            output = run(project, words["of"], {}, program) if "of" in words else output
            assert shows(content, output), f"the page shows:\n{content}\nbut the output was:\n{output}"
    assert not unused


@cache
def anchors(page):
    parsed = tokens(page)
    titles = [parsed[at + 1].content for at, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    found = (child.attrGet("href") or child.attrGet("src") for token in tokens(page) for child in token.children or [])
    return [link for link in found if link and "://" not in link]


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {link}"
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))


def test_the_reference_is_current(project):
    made = project.call(sys.executable, ROOT / "scripts/reference.py").stdout
    assert made == (ROOT / "docs/reference.md").read_text(), "run `make docs`"
