"""All that can be learnt from a thread before any question is asked."""

from collections import defaultdict
from collections.abc import Sequence

from trials.core.memory.history import Message
from trials.core.memory.methods.tracker.aliases import Aliases
from trials.core.memory.methods.tracker.asides import Asides
from trials.core.memory.methods.tracker.chat import Chat
from trials.core.memory.methods.tracker.doubt import Doubts
from trials.core.memory.methods.tracker.names import find_names
from trials.core.memory.methods.tracker.policy import (
    MAX_CONDITIONS,
    POLICY_WORD,
    Condition,
    count_branches,
    read_policy,
)
from trials.core.memory.methods.tracker.replies import Replies, is_closed, says_yes_or_no
from trials.core.memory.methods.tracker.values import giving_amounts
from trials.core.memory.methods.tracker.withdrawals import find_retractions, find_withdrawals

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
