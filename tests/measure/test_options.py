from pathlib import Path

import pytest

from latencyd.errors import UsageError
from latencyd.measure.options import Options
from latencyd.measure.rig import load_rig

CLEAN = 'command = ["my game", "-x"]\ninput = ["key", "mouse"]\npad_button = "b"\nstart = "5"\n'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        'Command = "\'my game\' -x"\nINPUT = "Key; Mouse"\npad-button = "b"\nstart = 5\n',
    ],
)
def test_profiles_as_people_type_them(tmp_path, text):
    (tmp_path / "rig.toml").write_bytes(text.encode())
    rig = load_rig(tmp_path / "rig.toml")
    options = rig.options({"mode": "reflex"})
    assert rig.command == ("my game", "-x")
    assert (options.devices, options.pad_button, options.start) == (("key", "mouse"), "b", "5")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("preses = 3", "Did you mean 'presses'"),
        ('presses = "many"', "whole number"),
        ('boost = "yes"', "true or false"),
        ('hold = "0,5"', "must be a number"),
        ("key = 5", "must be a list"),
        ('key = ["nosuch"]', "Unknown key"),
        ("command = 5", "command must be"),
        ('command = "\'open"', "quotation"),
        ("mode = [1]", "must be one of"),
        ("window = ", "line 1"),
        ('script = "missing"', "missing"),
        ("a = " + "[" * 5000, "TOML"),
        ("#" * 70_000, "64 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_profile_names_itself_and_the_cause(tmp_path, text, cause):
    (tmp_path / "rig.toml").write_text(text + "\n")
    with pytest.raises(UsageError, match=f"(?s)rig.toml.*{cause}"):
        load_rig(tmp_path / "rig.toml")


def test_flags_win_and_other_modes_settings_are_ignored(tmp_path):
    (tmp_path / "rig.toml").write_text('presses = "7"\nregion = [1, 2, 3, 4]\nlabel = "a"\n')
    rig = load_rig(tmp_path / "rig.toml")
    assert rig.options({"mode": "pixel", "label": "b", "presses": None}) == Options(
        mode="pixel", presses=7, region=(1, 2, 3, 4), label="b", rig=rig.settings["rig"]
    )
    assert rig.options({}).presses is rig.options({"mode": "reflex"}).region is None


def test_the_shipped_profiles_load():
    profiles = list((Path(__file__).parents[2] / "rigs/profiles").glob("*.toml"))
    assert len(profiles) >= 2 and all(
        load_rig(p).options({"mode": "reflex"}).devices for p in profiles
    )
