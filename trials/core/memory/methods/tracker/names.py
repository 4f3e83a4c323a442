"""Finds the names of things other than people: proper names such as "Alder", and nicknames such as "the kite"."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from trials.core.memory.methods.tracker.chat import Chat
from trials.core.memory.methods.tracker.dates import is_calendar_word
from trials.core.memory.methods.tracker.policy import is_telling
from trials.core.memory.methods.tracker.wording import LEAD_IN_WORDS

# A proper name is capitalised inside a sentence more than once for this many messages that hold the word.
_MESSAGES_PER_CAPITAL = 5
# A word is only the tail of a longer name if more than this share of its capitalised uses follow one other name.
_TAIL_SHARE = 0.5
# Of a nickname's uses, the share that must follow words which also lead in to proper names.
_MIN_SHARE_LED_IN = 0.3
# Of a nickname's uses after the first, the share that must have no proper name beside them.
_MIN_SHARE_ALONE = 0.6
# A message is searched once for each possible nickname in it, so to search all of a long one would take quadratic time.
_MAX_SEARCHED_CHARS = 2_000
_MIN_LONG_NAME_USES = 2
# A capitalised word is a value if over this share of its uses are beside just one name, and this many names in all.
_VALUE_SHARE = 0.25
_MIN_VALUE_PARTNERS = 3
_PAIR = 2
# A term starts two different phrases if each has this many uses, and together they have this share of its uses.
_MIN_PHRASE_USES = 5
_MIN_SHARE_IN_PHRASES = 0.9

_NO_NAMES: frozenset[str] = frozenset()
_ARTICLE = "the "
# Both start with the capital and then look behind it, which makes the search several times faster.
# A capitalised word inside a sentence. One that follows it directly is passed over, as part of the same name.
_CAPITALISED_INSIDE = re.compile(r"([A-Z](?<=[a-z,:] .)[a-z]+)(?: [A-Z][a-z]+)?")
_CAPITALISED_RUN = re.compile(r"[A-Z](?<!\w.)[a-z]+(?: [A-Z][a-z]+)+")


def find_names(chat: Chat) -> list[frozenset[str]]:
    """The names in each message."""
    proper, long_names = _proper_names(chat)
    names = [proper.intersection(wording.lead_ins) or _NO_NAMES for wording in chat.wordings]
    values = _values(names)
    if values:
        names = [found - values if found else found for found in names]
    for position, nicknames in _nicknames(chat, proper, names).items():
        names[position] = names[position].union(nicknames)
    _tell_namesakes_apart(chat, long_names, names)
    return names


def _values(names: Sequence[frozenset[str]]) -> set[str]:
    """Capitalised words such as "French", which are often said of one thing, and of a different one each time."""
    uses = Counter(chain.from_iterable(names))
    partners: defaultdict[str, list[str]] = defaultdict(list)
    for found in names:
        if len(found) == _PAIR:
            first, second = found
            partners[first].append(second)
            partners[second].append(first)
    varied = [name for name, others in partners.items() if len(set(others)) >= _MIN_VALUE_PARTNERS]
    return {name for name in varied if len(partners[name]) > _VALUE_SHARE * uses[name] >= _MIN_VALUE_PARTNERS}


def _tell_namesakes_apart(chat: Chat, long_names: Sequence[str], names: list[frozenset[str]]) -> None:
    """Names that start with the same word, such as "Blue Heron" and "Blue Jay", are given in full."""
    heads = Counter(name.split()[0] for name in long_names)
    for name in long_names:
        head, second, *_ = name.split()
        if heads[head] == 1:
            continue
        for position in chat.having(f"{head} {second}".lower()):
            if name in chat.texts[position]:
                names[position] = names[position].difference([head]).union([name])


def _proper_names(chat: Chat) -> tuple[frozenset[str], list[str]]:
    """The first word of each name, and the whole of those that have several."""
    whole_text = "\n".join(chat.texts)
    capitalised = Counter(_CAPITALISED_INSIDE.findall(whole_text))
    names = set()
    for word, count in capitalised.items():
        is_often_capitalised = count * _MESSAGES_PER_CAPITAL > len(chat.having(word.lower()))
        if is_often_capitalised and word not in chat.people and not is_calendar_word(word.lower()):
            names.add(word)
    tails = set()
    long_names = []
    for run, count in Counter(_CAPITALISED_RUN.findall(whole_text)).items():
        head, *rest = run.split()
        if head in names and all(count > _TAIL_SHARE * capitalised[tail] for tail in rest):
            tails.update(rest)
            if count >= _MIN_LONG_NAME_USES:
                long_names.append(run)
    return frozenset(names - tails), long_names


def _nicknames(chat: Chat, proper: frozenset[str], proper_in: Sequence[frozenset[str]]) -> dict[int, list[str]]:
    """By message. A nickname is first used beside another name, or in a question."""
    lead_ins = set()
    for wording, names in zip(chat.wordings, proper_in, strict=True):
        for name in names:
            lead_ins.add(wording.lead_ins[name])
    lead_ins.discard("")
    nicknames: defaultdict[int, list[str]] = defaultdict(list)
    # Sorted, since one nickname can introduce another, and so the order matters.
    for term, uses in sorted(_possible_nicknames(chat)):
        if term.split()[1].title() in proper:
            continue
        first_use = uses[0]
        is_introduced = bool(proper_in[first_use]) or first_use in nicknames or chat.is_question[first_use]
        if is_introduced and _is_used_as_a_name(chat, term, uses, proper_in, lead_ins):
            for position in uses:
                nicknames[position].append(term)
    return nicknames


def _possible_nicknames(chat: Chat) -> Iterator[tuple[str, Sequence[int]]]:
    """Each with its uses. A third word is added only where it is needed, as in "the big fish" and "the big room"."""
    pairs_from: defaultdict[str, list[str]] = defaultdict(list)
    for term, uses in chat.index.items():
        if len(uses) >= _MIN_PHRASE_USES and " " in term:
            pairs_from[term.split()[0]].append(term)
    for term, uses in chat.index.items():
        if not term.startswith(_ARTICLE):
            continue
        phrases = _longer_phrases(chat, uses, pairs_from[term.removeprefix(_ARTICLE)])
        covered = sum(map(len, phrases.values()))
        if len(phrases) == _PAIR and covered >= _MIN_SHARE_IN_PHRASES * len(uses):
            yield from phrases.items()
        else:
            yield term, uses


def _longer_phrases(chat: Chat, uses: Sequence[int], pairs: Sequence[str]) -> dict[str, list[int]]:
    phrases = {}
    positions = set(uses)
    for pair in pairs:
        shared = positions.intersection(chat.having(pair))
        if len(shared) >= _MIN_PHRASE_USES and is_telling(pair.split()[-1]):
            phrases[_ARTICLE + pair] = sorted(shared)
    return phrases


def _is_used_as_a_name(
    chat: Chat, term: str, uses: Sequence[int], proper_in: Sequence[frozenset[str]], lead_ins: set[str]
) -> bool:
    """A nickname replaces a proper name, so it stands where they do, and seldom beside one."""
    later_uses = uses[1:]
    alone = [position for position in later_uses if not proper_in[position]]
    if len(alone) < _MIN_SHARE_ALONE * len(later_uses):
        return False
    led_in = sum(_lead_in(chat.wordings[position].plain, term) in lead_ins for position in alone)
    return led_in >= _MIN_SHARE_LED_IN * len(uses)


def _lead_in(plain: str, term: str) -> str:
    start = plain.find(term, 0, _MAX_SEARCHED_CHARS)
    if start < 0:
        return ""
    words = plain[:start].rsplit(maxsplit=LEAD_IN_WORDS)
    return " ".join(words[-LEAD_IN_WORDS:])
