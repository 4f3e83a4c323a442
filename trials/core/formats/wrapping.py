import re

_THINKING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)


def unwrap(draft: str) -> str:
    """Remove one closed <think> block from the front, and then one enclosing code fence."""
    thinking = _THINKING.match(draft)
    rest = draft[thinking.end() if thinking else 0 :].strip()
    fenced = FENCE.fullmatch(rest)
    return fenced["body"].strip() if fenced else rest


FENCE = re.compile(r"(?P<fence>`{3,10}|~{3,10})[ \t]*[\w+-]{0,20}(?P<body>.*)(?P=fence)", re.DOTALL)
