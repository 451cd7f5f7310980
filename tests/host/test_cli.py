"""The `adele` command."""

import pytest

from adele_ns.cli import COMMANDS


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(call, capsys, name):
    with pytest.raises(SystemExit) as end:
        call("adele", name, "--help")
    assert end.value.code == 0 and f"adele {name}" in capsys.readouterr().out


def test_bad_input_gives_a_message_and_no_traceback(launch):
    assert launch("adele", "demo", "--views=1").finish(status=1).startswith("Error: The demo needs")
