"""Writes messages as HTML. A packet can hold 100,000, and a template would take ten times as long over them."""

from collections.abc import Iterable
from html import escape

from django.utils.safestring import SafeString

from trials.core.memory.history import Message


def message_html(message: Message) -> SafeString:
    """Return a message's header, if it has one, and its text."""
    return SafeString(_content(message))


def message_items(messages: Iterable[Message]) -> SafeString:
    """Return a list item for each message."""
    return SafeString("".join(map(_item, messages)))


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
