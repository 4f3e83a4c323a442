"""A template engine whose pages can always be sent, whatever text an answer or a corpus holds."""

from typing import Any

from django.http import HttpRequest
from django.template.backends.django import DjangoTemplates, Template
from django.utils.safestring import SafeString

from trials.core.errors import spelled_out


class EncodableTemplate(Template):
    def render(self, context: Any = None, request: HttpRequest | None = None) -> SafeString:
        # A lone surrogate has no UTF-8 form, so it is spelled out as its escape.
        return SafeString(spelled_out(super().render(context, request)))


class EncodableTemplates(DjangoTemplates):
    def get_template(self, template_name: str) -> EncodableTemplate:
        loaded: Any = super().get_template(template_name)
        return EncodableTemplate(loaded.template, self)
