from pathlib import Path

import pytest

from edge_reid.errors import UsageError
from edge_reid.export.recipe import read_recipe
from edge_reid.model.members import Member

ANNOTATED = Path(__file__).parents[2] / "export/recipe.toml"


def test_the_default_is_int8_within_one_point():
    recipe = read_recipe(target="onnx")
    assert (recipe.precision_of(Member("color", "raw", 64)), recipe.budget, recipe.members) == (
        "int8",
        1,
        None,
    )


def test_the_papers_inception_gets_int8_only_when_asked():
    recipes = (read_recipe(target="onnx", precision=asked) for asked in (None, "int8"))
    assert [r.precision_of(Member("inception", "raw", 64)) for r in recipes] == ["fp16", "int8"]


def test_flags_win_over_the_file_and_a_members_own_precision_over_both():
    recipe = read_recipe(ANNOTATED, target=None, precision="fp32", members=["color", "variance"])
    assert (recipe.target, recipe.members) == ("tflite", ["color", "variance"])
    assert [recipe.precision_of(Member(name, "raw", 64)) for name in recipe.members] == [
        "fp32",
        "fp16",
    ]


def test_the_annotated_recipe_shows_the_real_defaults():
    shown, default = read_recipe(ANNOTATED), read_recipe(target="tflite")
    assert shown.precision == default.precision_of(None)
    for key in ("budget", "bit_agreement", "queries"):
        assert getattr(shown, key) == getattr(default, key)


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "r.toml").write_text(ANNOTATED.read_text(), "utf-8-sig", newline="\r\n")
    assert read_recipe(tmp_path / "r.toml") == read_recipe(ANNOTATED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("budgit = 2", "no key 'budgit': choose from target"),
        ("precision = 'int4'", "choose from fp32, fp16, int8"),
        ("precisions = { color = 8 }", "choose from fp32, fp16, int8"),
        ("precisions = { colour = 'fp16' }", "no member 'colour'"),
        ("members = 'color'", "members is a list"),
        ("budget = '1%'", "budget must be a number"),
        ("budget = nan", "budget must be a number"),
        ("bit_agreement = 95", "from 0 to 1"),
        ("queries = 10", "from 500"),
        ("budget = 1,5", "not TOML.*line 1"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_recipe(tmp_path / "r.toml", target="onnx")
