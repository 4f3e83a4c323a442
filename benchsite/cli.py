"""The `revbench` command, which is Django's `manage.py` under another name."""

import atexit
import gc
import os
import sys
from importlib import import_module
from importlib.metadata import version
from io import TextIOWrapper

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class


def main() -> None:
    gc.set_threshold(10_000)  # By default the garbage collector runs often during imports, and finds little.
    atexit.register(gc.freeze)  # Skip a last collection over every library as the process ends.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # Match the files, whatever the locale.
    settings_module = os.environ.setdefault("DJANGO_SETTINGS_MODULE", "benchsite.settings")
    if sys.argv[1:] in (["--version"], ["version"]):
        sys.stdout.write(f"{version('revbench')}\n")
        return
    try:
        import_module(settings_module)
    except ImproperlyConfigured as error:
        sys.stderr.write(f"{error}\n")
        sys.exit(2)
    try:
        if sys.argv[1:] in ([], ["help"], ["--help"], ["-h"]):
            sys.stdout.write(_overview())
        else:
            execute_from_command_line(["revbench", *sys.argv[1:]])
    except SystemExit as stop:
        # Django exits with 1 for an unknown command, which is bad input and not a failed check.
        if stop.code == 1 and sys.argv[1] not in get_commands():
            sys.exit(2)
        raise
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as `head`, has gone. This stops Python complaining as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _overview() -> str:
    """List the bench's commands with what they do. Django's own list puts them last, with no descriptions."""
    django.setup()
    own = sorted(name for name, app in get_commands().items() if app == "trials")
    lines = [
        "Usage: revbench COMMAND [--help]\n",
        *(f"  {name:<13} {load_command_class('trials', name).help.partition('. ')[0].rstrip('.')}" for name in own),
        "\nDjango's commands work too. `revbench help --commands` lists them all.\n",
    ]
    return "\n".join(lines)
