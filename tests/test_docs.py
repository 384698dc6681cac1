import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)


@pytest.fixture
def later(photo, tmp_path):
    shutil.copy(photo(1, 1), tmp_path / "later.jpg")


@pytest.mark.usefixtures("later")
def test_the_readmes_commands_name_a_block(cli, lab, tmp_path):
    for block in ("0000000", "0000001"):
        shutil.copytree(lab / block, tmp_path / "photos" / block)
    lines = [shlex.split(line, comments=True) for line in "".join(examples("sh")).splitlines()]
    done = {}
    for _, command, *words in (line for line in lines if line[0] == "edge-reid"):
        if command == "watch":  # a folder stands in for the camera
            words = [words[0], "photos", "--once"]
        done[command] = cli(command, *words)
    assert [each.status for each in done.values()] == [0, 0, 0]
    assert "0000001" in done["match"].stdout
    assert done["watch"].stdout.count("\n") == 6


@pytest.mark.usefixtures("later")
def test_the_readmes_python_names_a_block(photo, tmp_path, monkeypatch, capsys):
    shutil.copy(photo(1), tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    (code,) = examples("python")
    exec(code, {})
    assert capsys.readouterr().out == "block-17\n"


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
