"""Finds the forms in templates that change something, and marks each with its place."""

import re
from pathlib import Path

from django.template.loaders import app_directories

_TEMPLATES = Path(__file__).parents[2] / "trials" / "templates"
_CHANGING_FORM = re.compile(r'<form(?=[^>]*(?:method="post"|hx-post))', re.IGNORECASE)


def _place(name, form):
    return f"{name}:{form.string.count(chr(10), 0, form.start()) + 1}"


def forms_in_the_templates():
    return {
        _place(path.relative_to(_TEMPLATES), form)
        for path in _TEMPLATES.rglob("*.html")
        for form in _CHANGING_FORM.finditer(path.read_text())
    }


class Loader(app_directories.Loader):
    def get_contents(self, origin):
        source = super().get_contents(origin)
        return _CHANGING_FORM.sub(lambda form: f'<form data-place="{_place(origin.template_name, form)}"', source)
