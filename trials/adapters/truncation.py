"""Detects a server that drops the start of a long prompt and answers anyway, as Ollama does."""

import re
from collections.abc import Callable

from trials.core.errors import ServiceError
from trials.core.runs.calling import ChatMessages, Learned

# No context window is this small, so a lower token count omits a cached part, or is a placeholder.
_SMALLEST_WINDOW = 256
# The range of a real tokenizer's characters per token, in English. Some gateways report a constant count instead.
_MIN_CHARS_PER_TOKEN = 1
_MAX_CHARS_PER_TOKEN = 6
# A prompt is checked if its characters per token exceed a shorter prompt's by this factor.
_USUAL_SPREAD = 1.3
_PADDING = "\n" + "This line is of no use, so do not act on it. " * 6
# Tokenizers first split text into runs of letters, of digits and of signs.
_PIECE = re.compile(r"[^\W\d_]+|\d+|[^\w\s]+")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


class TruncationCheck:
    """Compares the server's token count for a prompt with its counts for shorter ones."""

    def __init__(self, learned: Learned) -> None:
        self._learned = learned
        # For each token count at which the server has truncated, the characters of the shortest such prompt.
        self._cut_at: dict[int, int] = {}

    def require_whole(self, sent: ChatMessages, tokens: int, count_tokens: Callable[[ChatMessages], int]) -> None:
        """Raise if the prompt was truncated. `count_tokens` sends another prompt, so it is called only in doubt."""
        characters = sum(map(len, _prompt_texts(sent)))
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
        """Return whether the server gave this same count for a prompt that was too short to have been truncated."""
        sizes = self._learned.prompt_sizes
        return list(sizes) == [tokens] and sizes[tokens] < 5 * tokens

    def _is_doubtful(self, characters: int, tokens: int) -> bool:
        sizes = self._learned.prompt_sizes
        shorter = [sizes[known] / known for known in sorted(sizes) if known != tokens and known < 2 * tokens]
        trusted = [ratio for ratio in shorter if _MIN_CHARS_PER_TOKEN <= ratio <= _MAX_CHARS_PER_TOKEN]
        ratio = characters / tokens
        # A truncated count is a window or half of one, plus the few tokens that Ollama keeps from the start.
        if tokens % 1024 <= 5 and ratio > 1.05 * (shorter[-1] if shorter else 4):
            return characters > sizes.get(tokens, 0)
        return bool(trusted) and ratio > _USUAL_SPREAD * max(shorter)


def _prompt_texts(sent: ChatMessages) -> list[str]:
    """Return all but the model's own messages, from which its template may drop the reasoning."""
    return [message["content"] for message in sent if message["role"] != "assistant"]


def _is_too_few(sent: ChatMessages, tokens: int) -> bool:
    """Return whether the count is too low. A word is at least one token. A window-sized count gets a stricter test."""
    fills_a_window = tokens % 1024 == 0 and tokens < sum(len(_PIECE.findall(text)) for text in _prompt_texts(sent))
    return fills_a_window or tokens < 0.9 * _words(sent)


def _grows(sent: ChatMessages, tokens: int, count_tokens: Callable[[ChatMessages], int]) -> bool:
    """Return whether the token count rises as it should when the prompt is made a little longer."""
    first, *rest = sent
    more = count_tokens([{**first, "content": first["content"] + _PADDING}, *rest]) - tokens
    return _MIN_CHARS_PER_TOKEN * more <= len(_PADDING) <= _MAX_CHARS_PER_TOKEN * more


def _words(sent: ChatMessages) -> int:
    """Count the words. In a script without spaces, four characters count as one word."""
    texts = _prompt_texts(sent)
    return sum(len(text.split()) + (0 if text.isascii() else len(_UNSPACED.findall(text)) // 4) for text in texts)


def _truncated(sent: ChatMessages, tokens: int) -> ServiceError:
    why = ", which is just the size of a context window" if tokens % 1024 == 0 else ""
    return ServiceError(
        "truncated",
        f"The prompt was truncated: it has {_words(sent):,} words, and the server read {tokens:,} tokens{why}. "
        "Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH) to avoid the truncation.",
    )
