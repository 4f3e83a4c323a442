"""Outside programs that tests use."""

import os
import re
import shutil
import subprocess

import pytest

_PAPER = "\\documentclass[%s]{article}\\usepackage{booktabs,graphicx}\\begin{document}\n%s\\end{document}\n"
# The first is the same engine without a browser's windows, which cost more to open than most pages.
_CHROMIUMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def program(*names):
    """The path of the first that is installed. Without any, the test is skipped, or in CI fails."""
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return path


def typesetting_faults(latex, folder):
    """Errors, and whatever runs off the page, in a paper of one column and in one of two."""
    faults = []
    for columns in ("onecolumn", "twocolumn"):
        (folder / "paper.tex").write_text(_PAPER % (columns, latex), encoding="utf-8")
        command = [program("pdflatex"), "-interaction=nonstopmode", "paper.tex"]
        log = subprocess.run(command, cwd=folder, capture_output=True, timeout=120).stdout.decode(errors="replace")
        assert "Output written" in log, log
        faults += re.findall(r"^!.*|Overfull.*|Float too large.*", log, re.MULTILINE)
    return faults


def chromium(playwright):
    return playwright.chromium.launch(executable_path=program(*_CHROMIUMS), args=_QUIET)
