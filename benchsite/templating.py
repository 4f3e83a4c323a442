"""A template engine whose output can always be encoded as UTF-8, whatever text an answer or a corpus holds."""

from typing import Any

from django.http import HttpRequest
from django.template.backends.django import DjangoTemplates, Template
from django.utils.safestring import SafeString

from trials.core.errors import spelled_out


class _EncodableTemplate(Template):
    def render(self, context: Any = None, request: HttpRequest | None = None) -> SafeString:
        # A lone surrogate has no UTF-8 form, so it is spelled out as its escape.
        return SafeString(spelled_out(super().render(context, request)))


class EncodableTemplates(DjangoTemplates):
    def get_template(self, template_name: str) -> _EncodableTemplate:
        loaded: Any = super().get_template(template_name)
        return _EncodableTemplate(loaded.template, self)
