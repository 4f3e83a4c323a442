"""Finds out whether a server read the whole prompt. Some, such as Ollama, drop its start and answer all the same."""

import re
from collections.abc import Callable

from trials.core.errors import ServiceError
from trials.core.runs.calling import ChatMessages, Learned

# No context window is this small, so a lower count leaves out a cached part, or is a placeholder.
_SMALLEST_WINDOW = 256
# A real tokenizer makes one token of this many characters of English. Some gateways report a constant instead.
_FEWEST_CHARACTERS, _MOST_CHARACTERS = 1, 6
# How far a prompt's characters for a token may pass a shorter prompt's before it is checked.
_USUAL_SPREAD = 1.3
_PADDING = "\n" + "This line is of no use, so do not act on it. " * 6
# Tokenizers first split text into runs of letters, of digits and of signs.
_PIECE = re.compile(r"[^\W\d_]+|\d+|[^\w\s]+")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


class TruncationCheck:
    """Judges the tokens that the server counted for a prompt by those that it counted for shorter ones."""

    def __init__(self, learned: Learned) -> None:
        self._learned = learned
        # By the count at which the server was seen to stop reading: the shortest prompt that it was seen on.
        self._cut_at: dict[int, int] = {}

    def require_whole(self, sent: ChatMessages, tokens: int, count_tokens: Callable[[ChatMessages], int]) -> None:
        """`count_tokens` sends the server another prompt. It is called only if the count leaves a doubt."""
        characters = sum(len(message["content"]) for message in sent)
        is_doubtful = False
        if tokens >= _SMALLEST_WINDOW and not self._is_constant(tokens):
            is_doubtful = self._is_doubtful(characters, tokens)
            is_known = characters >= self._cut_at.get(tokens, characters + 1)
            if is_known or _is_too_few(sent, tokens) or (is_doubtful and not _grows(sent, tokens, count_tokens)):
                self._cut_at[tokens] = min(characters, self._cut_at.get(tokens, characters))
                raise _truncated(sent, tokens)
        sizes = self._learned.prompt_sizes
        if tokens and (is_doubtful or all(tokens.bit_length() != known.bit_length() for known in sizes)):
            self._learned.prompt_sizes = sizes | {tokens: characters}

    def _is_constant(self, tokens: int) -> bool:
        """Whether the server gave the same count for a prompt that was too short to have been cut to it."""
        sizes = self._learned.prompt_sizes
        return list(sizes) == [tokens] and sizes[tokens] < 5 * tokens

    def _is_doubtful(self, characters: int, tokens: int) -> bool:
        sizes = self._learned.prompt_sizes
        shorter = [sizes[known] / known for known in sorted(sizes) if known != tokens and known < 2 * tokens]
        trusted = [ratio for ratio in shorter if _FEWEST_CHARACTERS <= ratio <= _MOST_CHARACTERS]
        ratio = characters / tokens
        # A window, or half of one, and the few tokens that Ollama keeps from the start.
        if tokens % 1024 <= 5 and ratio > 1.05 * (shorter[-1] if shorter else 4):
            return characters > sizes.get(tokens, 0)
        return bool(trusted) and ratio > _USUAL_SPREAD * max(shorter)


def _is_too_few(sent: ChatMessages, tokens: int) -> bool:
    """A word is at least one token. A count that is exactly a usual window is held to a closer estimate."""
    fills_a_window = tokens % 1024 == 0 and tokens < sum(len(_PIECE.findall(message["content"])) for message in sent)
    return fills_a_window or tokens < 0.9 * _words(sent)


def _grows(sent: ChatMessages, tokens: int, count_tokens: Callable[[ChatMessages], int]) -> bool:
    """Whether the count rises as it should when the prompt is made a little longer."""
    first, *rest = sent
    more = count_tokens([{**first, "content": first["content"] + _PADDING}, *rest]) - tokens
    return _FEWEST_CHARACTERS * more <= len(_PADDING) <= _MOST_CHARACTERS * more


def _words(sent: ChatMessages) -> int:
    """Four characters of a script that has no spaces count as one."""
    texts = [message["content"] for message in sent]
    return sum(len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 4) for text in texts)


def _truncated(sent: ChatMessages, tokens: int) -> ServiceError:
    why = ", which is just the size of a context window" if tokens % 1024 == 0 else ""
    return ServiceError(
        "truncated",
        f"The prompt was truncated: it has {_words(sent):,} words, and the server read {tokens:,} tokens{why}. "
        "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH) to avoid the truncation.",
    )
