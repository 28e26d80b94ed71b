"""What the `headway` command says where only headway-sdk is installed."""

import importlib.metadata
import sys

import pytest

from headway.cli import main


@pytest.fixture
def headway(monkeypatch, capsys):
    def call(*words):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ended:
            patch.setitem(sys.modules, "headway.cli.group", None)
            patch.setattr(importlib.metadata, "version", {"headway-sdk": "1.2.3"}.get)
            patch.setattr(sys, "argv", ["headway", *words])
            main()
        return ended.value.code, "".join(capsys.readouterr())

    return call


def test_it_tells_its_version(headway):
    assert headway("--version") == (0, "headway-sdk, version 1.2.3\n")


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"], ["probe", "-h"]])
def test_asking_for_help_is_no_error(headway, words):
    status, text = headway(*words)
    assert (status, "headway run NAME" in text, "not run" in text) == (0, True, False)


@pytest.mark.parametrize("words", [["job", "true"], ["my job", "--", "df", "-h"], ["job", "-h0"]])
def test_a_job_that_cannot_be_run_says_so(headway, words):
    status, text = headway("run", *words)
    assert (status, text.startswith("headway: the job was not run")) == (3, True)
