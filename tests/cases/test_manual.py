"""What is generated from the command definitions, and what the docs say of the code."""

import re
import subprocess
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def test_the_command_reference_is_current(hiberg):
    page = (PROJECT / "docs/commands.md").read_text()
    assert hiberg("manual").stdout == page, "run `hiberg manual > docs/commands.md`"
    assert not hiberg.home.exists()


def test_every_command_has_an_example_of_itself(hiberg):
    sections = dict(re.findall(r"^## (hiberg .*)\n\n```text\n((?:.*\n)*?)```", hiberg("manual").stdout, re.MULTILINE))
    assert len(sections) > 25
    assert [name for name, text in sections.items() if name not in text.partition("Example")[2]] == []


def test_bash_completes_commands_and_flags(hiberg):
    def completed(*words):
        script = hiberg("completions", "bash").stdout + (
            f"\nCOMP_WORDS=({' '.join(words)}); COMP_CWORD={len(words) - 1}\n"
            f'_hiberg hiberg {words[-1]} {words[-2]}; echo "${{COMPREPLY[@]}}"'
        )
        return subprocess.run(["bash"], input=script, text=True, capture_output=True, check=True).stdout.split()

    assert completed("hiberg", "appr") == ["approve"]
    assert completed("hiberg", "start", "--incomp") == ["--incompatible-values"]


def test_each_command_has_a_man_page(hiberg):
    hiberg("manual", "--man", "pages")
    assert ".TH hiberg 1" in (hiberg.folder / "pages/hiberg.1").read_text()
    assert "incompatible" in (hiberg.folder / "pages/hiberg-start.1").read_text()


def test_no_import_points_upwards():
    """The rows are those of the first table in docs/architecture.md."""
    table = (PROJECT / "docs/architecture.md").read_text().split("|---|---|\n")[1].split("\n\n")[0]
    row_of = {
        module: row
        for row, line in enumerate(table.splitlines())
        for module in re.findall(r"`(\w+)`", line.split("|")[1])
    }
    upwards = []
    for file in (PROJECT / "src").rglob("*.rs"):
        module = file.relative_to(PROJECT / "src").parts[0].removesuffix(".rs")
        if module not in ("lib", "main"):
            assert module in row_of, f"docs/architecture.md lacks {module}"
            text = file.read_text()
            assert "use crate::{" not in text, f"{file} hides its imports from this test"
            upwards += [(file, used) for used in re.findall(r"\bcrate::(\w+)", text) if row_of[used] < row_of[module]]
    assert upwards == []


@pytest.mark.parametrize("page", [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
