"""Extraction and execution of the code blocks in Markdown pages, for the gallery and the tests."""

import io
import re
import shlex
from contextlib import redirect_stdout
from typing import Any
from unittest import mock

from bench.cli import application

CODE_BLOCK = re.compile(r"(?ms)^```(?P<language>\w+)\n(?P<code>.*?)^```$")


def find_blocks(markdown: str, language: str) -> list[str]:
    """Return the content of each code block in `language`."""
    return [
        block["code"] for block in CODE_BLOCK.finditer(markdown) if block["language"] == language
    ]


def _run_command(line: str) -> None:
    arguments = shlex.split(line, comments=True)
    if arguments[0] != "bench":
        raise ValueError(f"An executed block may contain only `bench` commands, not {line!r}.")
    try:
        with mock.patch("sys.argv", arguments):
            application.main()
    except SystemExit as exit_request:
        if exit_request.code:
            raise RuntimeError(f"{line!r} exited with status {exit_request.code}.") from None


def execute_block(language: str, code: str, namespace: dict[str, Any]) -> str:
    """Execute a `python` or `sh` block in this process, and return its standard output.

    Blocks in other languages are ignored. The Python blocks of a page share `namespace`.
    """
    with redirect_stdout(io.StringIO()) as stdout:
        if language == "python":
            exec(code, namespace)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                _run_command(line)
    return stdout.getvalue()
