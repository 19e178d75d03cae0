import warnings

from methbridge._runtime.errors import warn
from methbridge.cli._console import command


def test_only_our_own_warnings_become_notes(capsys, recwarn):
    with command() as notes:
        warnings.warn("An argument is deprecated.", FutureWarning, stacklevel=1)
        warn("Two samples failed.")
    assert notes == ["Two samples failed."]
    assert [each.category for each in recwarn] == [FutureWarning]
    assert capsys.readouterr().err == "Note: Two samples failed.\n"
