"""Writes messages as HTML. A packet can hold 100,000, and a template would take ten times as long over them."""

from collections.abc import Iterable, Sequence
from html import escape

from django.http import HttpResponse
from django.utils.safestring import SafeString

from trials.core.errors import utf8
from trials.core.memory.history import Message

# The browser lays out only the stretches that are near the screen. See `read.css`.
_STRETCH = 50


def message_html(message: Message) -> SafeString:
    """Return a message's header, if it has one, and its text."""
    return SafeString(_content(message))


def message_items(messages: Iterable[Message]) -> SafeString:
    """Return a list item for each message."""
    return SafeString("".join(map(_item, messages)))


def with_messages(page: HttpResponse, messages: Sequence[Message]) -> HttpResponse:
    """Put a packet's messages into a trial's page. Each level of the template would hold its own copy of them."""
    before, after = page.content.split(b"<!--messages-->")
    stretches = (messages[start : start + _STRETCH] for start in range(0, len(messages), _STRETCH))
    page.content = [before, *(utf8(f'<ol class="messages">{message_items(one)}</ol>') for one in stretches), after]
    return page


def _item(message: Message) -> str:
    if not message.id:
        return f'<li class="message">{_content(message)}</li>'
    return f'<li class="message record" data-record="{escape(message.id)}">{_content(message)}</li>'


def _content(message: Message) -> str:
    text = f'<p class="text">{escape(message.text)}</p>'
    if not message.id and message.type == "chatter":
        return text
    header = f'<b class="id">{escape(message.id)}</b> ' if message.id else ""
    if message.date:
        header += f'<span>{escape(message.date)}</span> <span class="speaker">{escape(message.speaker or "")}</span>'
    else:
        header += f'<span class="type">{escape(message.type or "")}</span>'
    if message.scope:
        header += f" <span>{escape(', '.join(message.scope))}</span>"
    if message.effective_at is not None:
        header += f" <span>t={message.effective_at}</span>"
    return f'<p class="header">{header}</p>{text}'
