import re

_THINKING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)
# Some chat templates open the block themselves. What follows the tag tells it from one inside a JSON string.
_END_OF_THINKING = re.compile(r"</think>(?=[ \t]*[\r\n{`~])")


def unwrap(draft: str, *, needs_opening_tag: bool = False) -> str:
    """Remove one closed <think> block from the front, and then one enclosing code fence."""
    thinking = _THINKING.match(draft) or (None if needs_opening_tag else _END_OF_THINKING.search(draft))
    rest = draft[thinking.end() if thinking else 0 :].strip()
    fenced = FENCE.fullmatch(rest)
    return fenced["body"].strip() if fenced else rest


def is_still_thinking(draft: str) -> bool:
    """Whether it opens a <think> block and never closes it, so that it holds no answer."""
    return draft.lstrip().startswith("<think>") and "</think>" not in draft


FENCE = re.compile(r"(?P<fence>`{3,10}|~{3,10})[ \t]*[\w+-]{0,20}(?P<body>.*)(?P=fence)", re.DOTALL)
