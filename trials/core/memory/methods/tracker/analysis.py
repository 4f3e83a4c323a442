"""All that can be learnt from a thread before any question is asked: replies, aliases and withdrawals."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from datetime import date

from trials.core.memory.history import Message
from trials.core.memory.methods.arms import split_words
from trials.core.memory.methods.tracker.chat import (
    ASSURANCE,
    NUMBER,
    Chat,
    Doubts,
    cached_if_short,
    named_day,
    wording_of,
    words_before_date,
)
from trials.core.memory.methods.tracker.policy import (
    MAX_CONDITIONS,
    POLICY_WORD,
    Asides,
    Condition,
    count_branches,
    find_names,
    giving_amounts,
    read_policy,
)

# A reply comes within this many messages of its question.
REPLY_WINDOW = 8

_QUESTION_WORD = re.compile(r"\b(what|which|who|when|where|how)\b")
# No word may follow, so that "no problem" is not taken for an answer.
_YES_OR_NO = re.compile(r"\b(yes|yeah|yep|no|nope|not|negative|correct|indeed|absolutely)\b(?! \w)", re.IGNORECASE)
# A number that starts a compound, as in "one-off", is not a value.
_LONE_NUMBER = re.compile(rf"{NUMBER.pattern}(?!-(?!{NUMBER.pattern}))")
# Where a person is addressed, as in "Yes, Ines." or "@Ines: yes".
_ADDRESSEE = re.compile(r"(?:, |@)(\w+)(?:[.,:]|$)")


class Replies:
    """A question has at most one reply, and a reply has one question."""

    def __init__(self, chat: Chat, names: Sequence[frozenset[str]]) -> None:
        self.reply_to: dict[int, int] = {}
        self.question_of: dict[int, int] = {}
        unanswered: deque[int] = deque()
        for position, is_question in enumerate(chat.is_question):
            while unanswered and unanswered[0] < position - REPLY_WINDOW:
                unanswered.popleft()
            if is_question:
                unanswered.append(position)
            elif unanswered:
                question = _question_answered(chat, position, unanswered, has_names=bool(names[position]))
                if question is not None:
                    self.reply_to[question] = position
                    self.question_of[position] = question
                    unanswered.remove(question)

    def opening_of(self, position: int) -> int:
        """The question that the message answers, or else the message itself."""
        return self.question_of.get(position, position)


def gives_value(text: str) -> bool:
    return says_yes_or_no(text) or bool(_LONE_NUMBER.search(text.lower()))


def addressed_people(chat: Chat, position: int) -> frozenset[str | None]:
    return chat.people.intersection(_addressees(chat.texts[position]))


def _question_answered(chat: Chat, position: int, unanswered: Iterable[int], *, has_names: bool) -> int | None:
    """A reply addresses someone who has just asked, or states something without saying of what."""
    text = chat.texts[position]
    if addressed := addressed_people(chat, position):
        unanswered = [question for question in unanswered if chat.speakers[question] in addressed]
    elif has_names or not _sounds_like_an_answer(text):
        return None
    questions = [question for question in unanswered if chat.speakers[question] != chat.speakers[position]]
    # A yes or a no suits a question with no question word, and any other reply suits a question with one.
    is_yes_or_no = says_yes_or_no(text)
    suited = [question for question in questions if is_closed(chat, question) == is_yes_or_no]
    return max(suited or questions, default=None)


@cached_if_short
def _addressees(text: str) -> tuple[str, ...]:
    return tuple(_ADDRESSEE.findall(text))


@cached_if_short
def says_yes_or_no(text: str) -> bool:
    return bool(_YES_OR_NO.search(text))


@cached_if_short
def _sounds_like_an_answer(text: str) -> bool:
    return gives_value(text) or bool(ASSURANCE.search(wording_of(text).plain))


def is_closed(chat: Chat, question: int) -> bool:
    return not _QUESTION_WORD.search(chat.wordings[question].plain)


# After the message that introduces it, an alias is seen beside its main name at most this often.
_MAX_LATER_MEETINGS = 1
# An alias can catch on, and be used up to this many times as often as its main name.
_MAX_ALIAS_LEAD = 3
# A message this short that holds a name, just after a question, is taken as the answer.
_MAX_BARE_ANSWER_WORDS = 3
# An alias of an alias needs the ties of both. With no limit, a long chain of them would take quadratic time.
_MAX_TIES = 32


class Aliases:
    """An alias first appears beside one established name, and then hardly ever beside it again."""

    def __init__(self, chat: Chat, names: Sequence[frozenset[str]], replies: Replies) -> None:
        self.main_names: dict[str, str] = {}
        # For each alias, the messages that a reader needs in order to know what it stands for.
        self.ties: dict[str, list[int]] = {}
        uses = _uses_by_name(names)
        for name, positions in uses.items():
            first_use = min(positions)
            introduction = _introduction(chat, names, replies, first_use)
            other = _only_other_name(name, [names[position] for position in introduction])
            if other is None:
                continue
            main_name = self.main_name(other)
            # Two names that are introduced together would each be taken for an alias of the other.
            is_as_new = min(uses[main_name]) == first_use
            if main_name == name or (is_as_new and len(uses[main_name]) < len(positions)):
                continue
            is_established = len(uses[main_name]) * _MAX_ALIAS_LEAD >= len(positions)
            later_meetings = (positions & uses[main_name]) - {first_use}
            ties = introduction + self.ties.get(other, [])
            if is_established and len(later_meetings) <= _MAX_LATER_MEETINGS and len(ties) <= _MAX_TIES:
                self.main_names[name] = main_name
                self.ties[name] = ties

    def main_name(self, name: str) -> str:
        return self.main_names.get(name, name)


def _uses_by_name(names: Sequence[frozenset[str]]) -> dict[str, set[int]]:
    """In order of first use, so that an alias is known before any alias of it."""
    uses: defaultdict[str, set[int]] = defaultdict(set)
    for position, found in enumerate(names):
        for name in sorted(found):
            uses[name].add(position)
    return uses


def _introduction(chat: Chat, names: Sequence[frozenset[str]], replies: Replies, first_use: int) -> list[int]:
    """The first use of a name, with the answer if it is a question such as "Which one is the kite?"."""
    if len(names[first_use]) == 1 and chat.is_question[first_use]:
        following = range(first_use + 1, len(chat))
        for position in following[:REPLY_WINDOW]:
            is_reply = replies.reply_to.get(first_use) == position
            is_bare = len(chat.wordings[position].plain.split()) <= _MAX_BARE_ANSWER_WORDS
            if names[position] and (is_reply or is_bare):
                return [first_use, position]
    return [first_use]


def _only_other_name(name: str, names_by_message: Sequence[frozenset[str]]) -> str | None:
    only_other = None
    for found in names_by_message:
        for other in found:
            if other in (name, only_other):
                continue
            if only_other is not None:
                return None
            only_other = other
    return only_other


# Only this many of an author's last messages of the day are searched, so that the time stays linear.
_MAX_CANDIDATES = 50

_RETRACTING_WORD = re.compile(r"(?:withdr[ae]w|retract|cancel|annul|revok|rescind|invalid|disregard)\w*|void|struck")
_RETRACTING_PAIRS = ("longer counts", "longer valid", "longer stands")


def find_retractions(chat: Chat) -> set[int]:
    """The statements with a word for taking something back, whether or not they say when it was said."""
    words = filter(_RETRACTING_WORD.fullmatch, chat.index)
    return {position for position in chat.having_any([*words, *_RETRACTING_PAIRS]) if not chat.is_question[position]}


def find_withdrawals(chat: Chat, subjects: Sequence[frozenset[str]]) -> dict[int, list[int]]:
    """Each withdrawal and the messages that may be its target.

    Any message that says "about" and names a day that has come is taken as a withdrawal.
    """
    said: defaultdict[tuple[str | None, date], list[int]] = defaultdict(list)
    for position, speaker_and_day in enumerate(zip(chat.speakers, chat.days, strict=True)):
        said[speaker_and_day].append(position)
    targets: dict[int, list[int]] = {}
    for position in chat.having("about"):
        day = named_day(chat.wordings[position].plain, chat.days[position])
        if day is None or day > chat.days[position]:
            continue
        author = _author_of_target(chat, position)
        fitting = [
            earlier
            for earlier in said[author, day][-_MAX_CANDIDATES:]
            if earlier < position and not chat.is_question[earlier] and _fits(subjects[position], subjects[earlier])
        ]
        targets[position] = fitting
    return targets


def _author_of_target(chat: Chat, withdrawal: int) -> str | None:
    """The last person who is named before the date, or else the speaker."""
    date_index = words_before_date(chat.wordings[withdrawal].plain)
    words = split_words(chat.texts[withdrawal])[:date_index]
    named = [word for word in words if word in chat.people]
    return named[-1] if named else chat.speakers[withdrawal]


def _fits(withdrawal_subjects: frozenset[str], target_subjects: frozenset[str]) -> bool:
    """A withdrawal that names nothing is taken to be of a list."""
    if withdrawal_subjects:
        return not withdrawal_subjects.isdisjoint(target_subjects)
    return len(target_subjects) > 1


# A name is a project's if it has more than this share of the mentions of the commonest name.
_PROJECT_SHARE = 0.45
# A message with fewer branches only mentions a policy, and does not state it.
_MIN_POLICY_BRANCHES = 2


class Analysis:
    def __init__(self, messages: Sequence[Message]) -> None:
        self.chat = Chat(messages)
        self.names = find_names(self.chat)
        self.replies = Replies(self.chat, self.names)
        self.aliases = Aliases(self.chat, self.names, self.replies)
        # The main names of what each message is about. A reply is also about what its question names.
        self.subjects = self._find_subjects()
        self._by_subject = self._index_subjects()
        self.projects = self._find_projects()
        self.about_projects = {
            position for position, subjects in enumerate(self.subjects) if not subjects.isdisjoint(self.projects)
        }
        self.project_lists = {
            position for position in self.about_projects if len(self.subjects[position] & self.projects) > 1
        }
        self.withdrawals = find_withdrawals(self.chat, self.subjects)
        self.retractions = find_retractions(self.chat).union(self.withdrawals)
        # Those of every policy in the thread.
        self.conditions = self._find_conditions()
        self.asides = self._learn_asides()
        self._doubts = self._learn_doubts()

    def trust(self, position: int) -> float:
        """The chance that the message states something settled."""
        return self._doubts.trust(self.chat.texts[position])

    def about(self, subject: str) -> frozenset[int]:
        return self._by_subject.get(subject, frozenset())

    def subject_for(self, project: str) -> str:
        """A name of several words is known by its first, unless others start with that too."""
        words = [word for word in project.split() if word.istitle()]
        for name in (project, " ".join(words), *words):
            if self.aliases.main_name(name) in self._by_subject:
                return self.aliases.main_name(name)
        return project

    def is_name(self, term: str) -> bool:
        return term.title() in self.aliases.main_names or term.title() in self.projects

    def is_closed(self, question: int) -> bool:
        return is_closed(self.chat, question)

    def with_context(self, position: int, opening: int) -> frozenset[int]:
        """The message, the question that it answers, and the messages that explain the aliases in either."""
        exchange = {position, opening}
        ties: list[int] = []
        for part in exchange:
            for name in self.names[part]:
                ties += self.aliases.ties.get(name, ())
        return frozenset(exchange.union(ties))

    def _find_subjects(self) -> list[frozenset[str]]:
        # Many messages hold the same names, and can share one set.
        main_names = {names: frozenset(map(self.aliases.main_name, names)) for names in set(self.names)}
        subjects = [main_names[names] for names in self.names]
        for reply, question in self.replies.question_of.items():
            subjects[reply] |= subjects[question]
        return subjects

    def _index_subjects(self) -> dict[str, frozenset[int]]:
        index: defaultdict[str, list[int]] = defaultdict(list)
        for position, subjects in enumerate(self.subjects):
            for subject in subjects:
                index[subject].append(position)
        return {subject: frozenset(positions) for subject, positions in index.items()}

    def _find_projects(self) -> set[str]:
        most = max(map(len, self._by_subject.values()), default=0)
        return {name for name, positions in self._by_subject.items() if len(positions) > _PROJECT_SHARE * most}

    def _find_conditions(self) -> list[Condition]:
        conditions: list[Condition] = []
        for position in self.chat.having(POLICY_WORD):
            if position not in self.about_projects and count_branches(self.chat, position) >= _MIN_POLICY_BRANCHES:
                conditions += read_policy(self.chat, position).conditions
        return list(dict.fromkeys(conditions))

    def _learn_asides(self) -> Asides:
        """From mentions of amounts, where it is plain whether a value is given."""
        chat = self.chat
        asides = set()
        notes = set(self.retractions & self.about_projects)
        amounts = [(condition.term, condition.unit) for condition in self.conditions if condition.unit]
        for term, unit in amounts[:MAX_CONDITIONS]:
            valued = giving_amounts(chat, unit)
            notes.update(valued & self.about_projects)
            for position in self.about_projects.intersection(chat.having(term)):
                reply = self.replies.reply_to.get(position)
                if not chat.is_question[position]:
                    asides.add(position)
                elif reply in valued:
                    notes.add(position)
                elif reply is not None and says_yes_or_no(chat.texts[reply]):
                    asides.add(position)
        return Asides(chat, asides - notes, notes)

    def _learn_doubts(self) -> Doubts:
        """Only from statements about something named, since small talk is worded differently."""
        chat = self.chat
        named = [position for position, subjects in enumerate(self.subjects) if subjects]
        return Doubts(chat.texts[position] for position in named if not chat.is_question[position])
