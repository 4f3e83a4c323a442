"""Finds its way through JSON by the brackets alone.

An answer must be stored as it was sent, even if it nests too deeply to parse or holds a lone surrogate. `msgspec.Raw`
refuses both, so it cannot do this job.
"""

import json
import re

TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)


def nests_deeper(text: str, limit: int) -> bool:
    if text.count("[") + text.count("{") <= limit:
        return False
    depth = 0
    for token in TOKEN.finditer(text):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth > limit:
            return True
    return False


def quote_member(text: str, name: str) -> str:
    """Wrap one member's source in quotes without parsing it, however deeply it nests."""
    depth = 0
    start = None
    previous = ""
    for token in TOKEN.finditer(text):
        if token[0] in ("[", "{"):
            if depth == 1 and previous == f'"{name}"':
                start = token.start()
            depth += 1
        elif token[0] in ("]", "}"):
            depth -= 1
            if depth == 1 and start is not None:
                return text[:start] + json.dumps(text[start : token.end()]) + text[token.end() :]
        previous = token[0]
    return text
