"""The examples of docs/python.md run in order, and print what their comments show."""

import os
import re
from pathlib import Path


def test_the_examples_print_what_they_show(command, capsys):
    page = Path(os.environ["PULSEFOLD_MANUAL"]).read_text()
    for line in re.findall(r"^\$ pulsefold (.*)", page, re.MULTILINE):
        command(line.removeprefix("-q "))
    code = "".join(re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    exec(code, {})  # noqa: S102
    shown = re.findall(r"^ *print\(.*  # (.*)", code, re.MULTILINE)
    assert capsys.readouterr().out.splitlines() == shown != []
