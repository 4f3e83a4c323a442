"""What the tracker learns from a thread before any question is asked: replies, aliases, projects and withdrawals."""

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
    read_policy,
    with_amounts,
)

# A reply comes within this many messages of its question.
REPLY_WINDOW = 8

_QUESTION_WORD = re.compile(r"\b(what|which|who|when|where|how)\b")
# No word may follow, so that "no problem" is not taken for an answer.
_YES_OR_NO = re.compile(r"\b(yes|yeah|yep|no|nope|not|negative|correct|indeed|absolutely)\b(?! \w)", re.IGNORECASE)
# A number that starts a compound, as in "one-off", is not a value.
_LONE_NUMBER = re.compile(rf"{NUMBER.pattern}(?!-(?!{NUMBER.pattern}))")
# The person who is addressed, as in "Yes, Ines." or "@Ines: yes".
_ADDRESSEE = re.compile(r"(?:, |@)(\w+)(?:[.,:]|$)")

# After the message that introduces it, an alias is seen beside its main name at most this often.
_MAX_LATER_MEETINGS = 1
# An alias can catch on, and be used up to this many times as often as its main name.
_MAX_ALIAS_LEAD = 3
# A message this short that holds a name, just after a question, is taken as the answer.
_MAX_BARE_ANSWER_WORDS = 3
# An alias's ties are the messages that explain it, and an alias of an alias needs the ties of both.
# With no limit, a long chain of aliases would take quadratic time.
_MAX_TIES = 32

# A withdrawal's target is sought in only this many of an author's last messages of a day, to keep the time linear.
_MAX_CANDIDATES = 50

_RETRACTING_WORD = re.compile(r"(?:withdr[ae]w|retract|cancel|annul|revok|rescind|invalid|disregard)\w*|void|struck")
_RETRACTING_PAIRS = ("longer counts", "longer valid", "longer stands")

# A name is a project's if it has more than this share of the mentions of the commonest name.
_PROJECT_SHARE = 0.45
# A message with fewer branches only mentions a policy, and does not state it.
_MIN_POLICY_BRANCHES = 2


class _Replies:
    """Matches questions with their replies, one to one."""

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
        """Return the position of the question that the message answers, or else the message's own."""
        return self.question_of.get(position, position)


def gives_value(text: str) -> bool:
    return says_yes_or_no(text) or bool(_LONE_NUMBER.search(text.lower()))


def addressed_people(chat: Chat, position: int) -> frozenset[str | None]:
    return chat.people.intersection(_addressees(chat.texts[position]))


def _question_answered(chat: Chat, position: int, unanswered: Iterable[int], *, has_names: bool) -> int | None:
    """Return the position of the question that this message answers, if any.

    A reply either addresses someone who has just asked, or sounds like an answer and names no subject.
    """
    text = chat.texts[position]
    if addressed := addressed_people(chat, position):
        unanswered = [question for question in unanswered if chat.speakers[question] in addressed]
    elif has_names or not _sounds_like_an_answer(text):
        return None
    questions = [question for question in unanswered if chat.speakers[question] != chat.speakers[position]]
    # A yes or a no suits a question with no question word, and any other reply suits a question with one.
    is_yes_or_no = says_yes_or_no(text)
    suited = [question for question in questions if is_yes_no_question(chat, question) == is_yes_or_no]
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


def is_yes_no_question(chat: Chat, question: int) -> bool:
    return not _QUESTION_WORD.search(chat.wordings[question].plain)


class _Aliases:
    """Finds aliases. An alias first appears beside one established name, and then hardly ever beside it again."""

    def __init__(self, chat: Chat, names: Sequence[frozenset[str]], replies: _Replies) -> None:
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
    """Return each name's positions, in order of first use, so that an alias comes before any alias of it."""
    uses: defaultdict[str, set[int]] = defaultdict(set)
    for position, found in enumerate(names):
        for name in sorted(found):
            uses[name].add(position)
    return uses


def _introduction(chat: Chat, names: Sequence[frozenset[str]], replies: _Replies, first_use: int) -> list[int]:
    """Return the position of a name's first use and, if that asks "Which one is the kite?", of the answer."""
    if len(names[first_use]) == 1 and chat.is_question[first_use]:
        following = range(first_use + 1, len(chat))
        for position in following[:REPLY_WINDOW]:
            is_reply = replies.reply_to.get(first_use) == position
            is_bare = len(chat.wordings[position].plain.split()) <= _MAX_BARE_ANSWER_WORDS
            if names[position] and (is_reply or is_bare):
                return [first_use, position]
    return [first_use]


def _only_other_name(name: str, names_by_message: Sequence[frozenset[str]]) -> str | None:
    """Return the one name besides `name`, or None unless there is exactly one."""
    only_other = None
    for found in names_by_message:
        for other in found:
            if other in (name, only_other):
                continue
            if only_other is not None:
                return None
            only_other = other
    return only_other


def _find_retractions(chat: Chat) -> set[int]:
    """Return the positions of the statements that have a word for taking something back, with or without a date."""
    words = filter(_RETRACTING_WORD.fullmatch, chat.index)
    return {position for position in chat.having_any([*words, *_RETRACTING_PAIRS]) if not chat.is_question[position]}


def _find_withdrawals(chat: Chat, subjects: Sequence[frozenset[str]]) -> dict[int, list[int]]:
    """Map each dated withdrawal's position to the positions of its possible targets.

    Any message that says "about" and names its own day or an earlier one is taken as a withdrawal.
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
        targets[position] = [
            earlier
            for earlier in said[author, day][-_MAX_CANDIDATES:]
            if earlier < position
            and not chat.is_question[earlier]
            and _subjects_match(subjects[position], subjects[earlier])
        ]
    return targets


def _author_of_target(chat: Chat, withdrawal: int) -> str | None:
    """Return the last person named before the withdrawal's date, or else its speaker."""
    date_index = words_before_date(chat.wordings[withdrawal].plain)
    words = split_words(chat.texts[withdrawal])[:date_index]
    named = [word for word in words if word in chat.people]
    return named[-1] if named else chat.speakers[withdrawal]


def _subjects_match(withdrawal_subjects: frozenset[str], target_subjects: frozenset[str]) -> bool:
    """Return whether the two share a subject. A withdrawal that names nothing matches any list of several subjects."""
    if withdrawal_subjects:
        return not withdrawal_subjects.isdisjoint(target_subjects)
    return len(target_subjects) > 1


class Analysis:
    def __init__(self, messages: Sequence[Message]) -> None:
        self.chat = Chat(messages)
        self.names = find_names(self.chat)
        self.replies = _Replies(self.chat, self.names)
        self.aliases = _Aliases(self.chat, self.names, self.replies)
        # The main names of what each message is about. A reply is also about what its question names.
        self.subjects = self._find_subjects()
        self._by_subject = _uses_by_name(self.subjects)
        self.projects = self._find_projects()
        self.about_projects = {
            position for position, subjects in enumerate(self.subjects) if not subjects.isdisjoint(self.projects)
        }
        self.project_lists = {
            position for position in self.about_projects if len(self.subjects[position] & self.projects) > 1
        }
        self.withdrawals = _find_withdrawals(self.chat, self.subjects)
        self.retractions = _find_retractions(self.chat).union(self.withdrawals)
        # The conditions of every policy in the thread.
        self.conditions = self._find_conditions()
        self.asides = self._learn_asides()
        self._doubts = self._learn_doubts()

    def trust(self, position: int) -> float:
        """Return the probability that the message states something settled."""
        return self._doubts.trust(self.chat.texts[position])

    def about(self, subject: str) -> set[int]:
        return self._by_subject.get(subject, set())

    def subject_for(self, project: str) -> str:
        """Return a project's main name in the thread. A long name goes by its first word, unless that is shared."""
        words = [word for word in project.split() if word.istitle()]
        for name in (project, " ".join(words), *words):
            if self.aliases.main_name(name) in self._by_subject:
                return self.aliases.main_name(name)
        return project

    def is_name(self, term: str) -> bool:
        return term.title() in self.aliases.main_names or term.title() in self.projects

    def with_context(self, position: int, opening: int) -> frozenset[int]:
        """Return the positions of a message, the question that it answers and the messages that explain aliases."""
        group = {position, opening}
        for name in self.names[position] | self.names[opening]:
            group.update(self.aliases.ties.get(name, ()))
        return frozenset(group)

    def _find_subjects(self) -> list[frozenset[str]]:
        # Many messages hold the same names, and can share one set.
        main_names = {names: frozenset(map(self.aliases.main_name, names)) for names in set(self.names)}
        subjects = [main_names[names] for names in self.names]
        for reply, question in self.replies.question_of.items():
            subjects[reply] |= subjects[question]
        return subjects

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
        """Learn the wording of asides from mentions of amounts, where it is clear whether a value is given."""
        chat = self.chat
        asides = set()
        notes = set(self.retractions & self.about_projects)
        amounts = [(condition.term, condition.unit) for condition in self.conditions if condition.unit]
        for term, unit in amounts[:MAX_CONDITIONS]:
            valued = with_amounts(chat, unit)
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
        """Learn hedges only from statements that name something, since small talk is phrased differently."""
        chat = self.chat
        named = [position for position, subjects in enumerate(self.subjects) if subjects]
        return Doubts(chat.texts[position] for position in named if not chat.is_question[position])
