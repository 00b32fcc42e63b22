import shlex

import pytest

from unlearnkit.cli import main


@pytest.fixture
def run(capsys):
    """Run a command, expect this exit code, and give what it said."""

    def run(command, code=0):
        assert main(shlex.split(command)) == code, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run
