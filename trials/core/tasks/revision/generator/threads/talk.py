"""Phrase a thread's remarks, policies, decisions and chatter as messages."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from trials.core.formats.tables import listed
from trials.core.tasks.revision.corpus import Condition
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.generator.threads.plots import Rulebook
from trials.core.tasks.revision.generator.threads.team import (
    ALIAS,
    PARAPHRASE,
    REPLY,
    Alias,
    Exchange,
    Line,
    Phrase,
    Team,
    Writer,
)
from trials.core.tasks.revision.generator.threads.tracks import Remark

# A date further ahead than this is never written as a number of weeks.
_MOST_WEEKS = 20
# The share of rumours in reply form that are phrased as a firm answer to a hypothetical question.
_SUPPOSED = 0.5
_FRAMES = {"note": "settled", "rumour": "doubtful", "lookalike": "plain"}
_BARE_ANSWERS = ("yes", "no", "value_answer")
_YES_OR_NO = ("need", "asset", "roster", "test")


class RemarkWriter(Writer):
    """Phrases one remark about a premise. The message's text and its facts are made from the same values."""

    def __init__(self, team: Team, dice: Dice, rulebook: Rulebook, remark: Remark, written: Mapping[Remark, Line]):
        """`written` has the message of each earlier remark."""
        super().__init__(team, dice, remark.day)
        self._rulebook = rulebook
        # The plan is the same at every level. Without relative values, each note gives its value in full.
        self._remark = remark = remark if "relative" in team.obstacles else replace(remark, base=None)
        self._written = written
        self._project = self.name_for(remark.project)
        # A sentence that goes first, and says whose project is meant.
        self._preface = ""
        if remark.kind == "lookalike":
            self._preface = f"{self.say('lookalike', p=self._project.text)} "
            self._project = self._project._replace(text="theirs")
        self._noun = self._noun_of(remark)

    def exchange(self) -> Exchange:
        remark = self._remark
        if remark.withdraws:
            exchange = self._withdrawal(remark.withdraws)
        elif remark.kind == "mention":
            exchange = self._mention()
        elif remark.kind == "question" or (self._can_be_a_reply() and self.draws("reply", REPLY)):
            exchange = self._as_question()
        else:
            exchange = self._as_statement()
        exchange.first.type = "draft"
        record = exchange.record
        record.type = "draft" if remark.kind in ("rumour", "question") else "note"
        record.effective = remark.effective
        if remark.kind in ("note", "rumour"):
            record.states = tuple((one.premise.id, one.value) for one in (remark, remark.also) if one)
        return exchange

    def _can_be_a_reply(self) -> bool:
        remark = self._remark
        is_yes_or_no = bool(remark.project) and remark.premise.kind in _YES_OR_NO
        return remark.also is None and not (is_yes_or_no and remark.effective)

    def _as_statement(self) -> Exchange:
        remark = self._remark
        clause, parts = self._clause(remark, self._noun)
        if remark.also:
            more, further = self._clause(remark.also, self._noun_of(remark.also), is_second=True)
            clause += f", and {more}"
            parts += further
        if remark.effective:
            when = self._when(remark.effective)
            clause = self.say("scheduled", clause=clause, when=when.text)
            parts += (when,)
        text = self.say(_FRAMES[remark.kind], clause=clause)
        return self.statement(self._preface + text, self._project, *parts, is_settled=remark.kind == "note")

    def _clause(self, remark: Remark, noun: Phrase, *, is_second: bool = False) -> tuple[str, tuple[Phrase, ...]]:
        rule = self._rule_for(remark)
        if rule == "number_plain" and noun.obstacles and not is_second and self.dice.chance(0.6):
            rule = f"said {remark.premise.noun}"
        value = self._value(remark, "" if rule.startswith("said ") else noun.text)
        blanks = {"p": "it", "noun": noun.text, "its": f"its {noun.text}"} if is_second else self._subject_blanks(noun)
        blanks |= {"value": value.text, "amount": value.text, "tester": remark.tester}
        return self.say(rule, way=_direction(remark), **blanks), (noun, value)

    def _subject_blanks(self, noun: Phrase) -> dict[str, str]:
        """Return the project's and premise's blanks. A paraphrase is too long to follow a possessive."""
        blanks = {"p": self._project.text, "noun": noun.text}
        if self._remark.kind == "lookalike":
            return blanks | {"its": f"their {noun.text}"}
        return blanks | {"its": self.say("its_at_length", **blanks)} if noun.obstacles else blanks

    def _rule_for(self, remark: Remark) -> str:
        kind = remark.premise.kind
        if not remark.project:
            return "coming_list" if remark.effective else "whole_list"
        if remark.base:
            return f"number_{_direction(remark)}"
        stem = f"{kind}_{str(remark.value).lower()}" if kind in _YES_OR_NO else kind
        if remark.tester:
            return stem
        if remark.kind == "lookalike":
            return f"{stem}_theirs"
        if remark.effective:
            return f"{stem}_coming"
        if remark.previous is None or self.dice.chance(0.3):
            return f"{stem}_plain"
        return f"{stem}_same" if remark.previous == remark.value else f"{stem}_changed"

    def _as_question(self) -> Exchange:
        remark = self._remark
        question_rule, answer_rule = self._rules_for_asking()
        reply_rule = "sure_reply"
        blanks = self._subject_blanks(self._noun) | {"tester": remark.tester}
        question = self._preface + self.say(question_rule, **blanks)
        if remark.kind == "question":
            return self.question(question, (self._project, self._noun), "no_reply")
        if remark.kind == "lookalike":
            reply_rule = "plain_reply"
        if remark.kind == "rumour":
            reply_rule = "unsure_reply"
            if answer_rule in _BARE_ANSWERS and self.dice.chance(_SUPPOSED):
                reply_rule = "plain_reply"
                question = self._hypothetical(question_rule, blanks)
            answer_rule += "_guess" * (answer_rule in _BARE_ANSWERS)
        value = self._value(remark)
        when = self._when(remark.effective) if remark.effective else Phrase("")
        text = self.say(answer_rule, value=value.text, amount=value.text, when=when.text)
        answer = Phrase(text, value.context, value.obstacles + when.obstacles)
        return self.question(question, (self._project, self._noun), reply_rule, answer)

    def _hypothetical(self, question_rule: str, blanks: dict[str, str]) -> str:
        rule = "supposed_value_question" if question_rule == "value_question" else question_rule
        return self.say("supposing", question=self.say(rule, now="", **blanks))

    def _rules_for_asking(self) -> tuple[str, str]:
        remark = self._remark
        kind = remark.premise.kind
        if not remark.project:
            coming = "coming_" if remark.effective else ""
            return f"{coming}list_question", f"{coming}list_answer"
        if kind in _YES_OR_NO:
            return f"{kind}_question", "yes" if remark.value else "no"
        if remark.effective:
            return "coming_question", "coming_answer"
        return (
            ("change_question", f"{_direction(remark)}_answer") if remark.base else ("value_question", "value_answer")
        )

    def _mention(self) -> Exchange:
        kind = self._remark.premise.kind if self._remark.project else "list"
        subject = self.say(f"{kind}_subject", **self._subject_blanks(self._noun))
        if self.draws("reply", REPLY):
            question = self.say("mention_question", subject=subject)
            return self.question(question, (self._project, self._noun), "casual_reply")
        text = self.say("in_passing", clause=self.say("mention", subject=subject))
        return self.statement(text, self._project, self._noun)

    def _withdrawal(self, withdrawn: Remark) -> Exchange:
        line = self._written[withdrawn]
        blanks = self._subject_blanks(self._noun)
        if withdrawn.tester:
            text = self.say("void", clause=self.say("voided", tester=withdrawn.tester, **blanks))
        else:
            is_own = line.speaker == self.speaker.name
            clause = self.say(
                "retracted",
                who="I" if is_own else line.speaker,
                whose="my" if is_own else f"{line.speaker}'s",
                then=self._date(line.day),
                topic=self.say(f"{withdrawn.premise.kind}_topic", **blanks),
            )
            text = self.say("retraction", clause=clause)
        exchange = self.statement(text, self._project, self._noun)
        exchange.first.withdraws = line.id
        return exchange

    def _noun_of(self, remark: Remark) -> Phrase:
        own, *paraphrases = self._rulebook.words[remark.premise.id].names
        if self.draws("paraphrase", PARAPHRASE):
            return Phrase(self.dice.pick(paraphrases), (), ("paraphrase",))
        return Phrase(own)

    def _value(self, remark: Remark, noun: str = "") -> Phrase:
        """Phrase the remark's value, or for a relative note its difference from the base, to follow `noun`."""
        value = remark.value
        if isinstance(value, tuple):
            names = [self.name_for(member, ALIAS / 2) for member in value]
            context = tuple(each for name in names for each in name.context)
            return Phrase(listed([name.text for name in names]), context, ("alias",) if context else ())
        if remark.premise.kind != "number":
            return Phrase(str(value))
        if remark.base is None:
            return Phrase(self.speaker.amount(int(value), remark.premise.unit, noun))
        base = self._written[remark.base]
        assert isinstance(remark.base.value, int)
        amount = self.speaker.amount(abs(int(value) - remark.base.value), remark.premise.unit, noun)
        return Phrase(amount, (base.id, *base.context), ("relative",))

    def _when(self, day: int) -> Phrase:
        weeks = (day - self.day) // 7
        span = "a week" if weeks == 1 else f"{self.speaker.number(weeks)} weeks"
        # Both are drawn, so that a pair's two notes use the dice alike even if only one of them can be relative.
        relative = Phrase(self.say("from_some_weeks", weeks=span), (), ("relative",))
        absolute = Phrase(self.say("from_a_date", date=self._date(day)))
        return relative if self.draws("relative", 0.5) and weeks <= _MOST_WEEKS else absolute

    def _date(self, day: int) -> str:
        return self.speaker.date(date.fromordinal(day), date.fromordinal(self.day))


def _direction(remark: Remark) -> str:
    is_down = isinstance(remark.previous, int) and isinstance(remark.value, int) and remark.value < remark.previous
    return "down" if is_down else "up"


class TalkWriter(Writer):
    """Phrases everything that is not about a premise: policies, decisions, aliases, asides and chatter."""

    def policy(self, rulebook: Rulebook) -> Exchange:
        sentences = []
        for rule in rulebook.policy.rules:
            tests = [self._condition(rulebook, one, is_first=not index) for index, one in enumerate(rule.when)]
            form = "rule" if tests else "otherwise"
            sentences.append(self.say(form, conditions=listed(tests), option=rulebook.options[rule.option]))
        line = self.line(self.speaker, self.say("policy", policy=rulebook.name, rules=" ".join(sentences)))
        line.type = "policy"
        return Exchange(line)

    def _condition(self, rulebook: Rulebook, condition: Condition, *, is_first: bool) -> str:
        words = rulebook.words[condition.premise]
        value = condition.value
        rule = f"{words.kind}_{str(value).lower()}" if isinstance(value, bool) else condition.op
        return self.say(
            f"{rule}_test",
            subject="a project" if is_first else "it",
            owner="a project's" if is_first else "its",
            noun=words.names[0],
            value=self.speaker.amount(int(value), words.unit, words.names[0]) if words.unit else str(value),
        )

    def decision(self, project: str, rulebook: Rulebook, option: str) -> Exchange:
        name = self.name_for(project)
        blanks = {"p": name.text, "policy": rulebook.name, "option": rulebook.options[option]}
        if self.draws("reply", REPLY):
            question, answer = self.dice.pick((("decision_question", "option_answer"), ("option_question", "yes")))
            said = Phrase(self.say(answer, **blanks))
            exchange = self.question(self.say(question, **blanks), (name,), "decision_reply", said)
        else:
            exchange = self.statement(self.say("decision", **blanks), name, is_settled=True)
        exchange.first.type = "draft"
        exchange.record.type = "decision"
        exchange.record.option = option
        return exchange

    def proposal(self, project: str, rulebook: Rulebook, option: str) -> Exchange:
        name = self.name_for(project)
        blanks = {"p": name.text, "option": rulebook.options[option]}
        if self.dice.chance(REPLY):
            exchange = self.question(self.say("option_question", **blanks), (name,), "no_reply")
        else:
            text = self.say("proposal", clause=self.say("decided", **blanks), **blanks)
            exchange = self.statement(text, name)
        exchange.first.type = exchange.record.type = "draft"
        return exchange

    def introduce_alias(self, project: str, kind: str, word: str, other: str) -> Exchange:
        """Write the exchange that defines an alias, which the team may use from the next day on.

        The definition may use an older alias, or contrast the project with `other`.
        """
        alias = word if kind == "nickname" else self.say(f"{kind}_alias", word=word)
        name = self.name_for(project, 0.25)
        if self.draws("reply", 0.2):
            answer = name._replace(text=self.say("tie_answer", p=name.text))
            exchange = self.question(self.say("tie_question", alias=alias), (), "plain_reply", answer)
        else:
            rule = "contrasting_tie" if self.dice.chance(0.08) else f"{kind}_tie"
            exchange = self.statement(self.say(rule, p=name.text, alias=alias, word=word, other=other), name)
        record = exchange.record
        self.team.aliases.setdefault(project, []).append(Alias(alias, word, self.day, (record.id, *record.context)))
        return exchange

    def aside(self, project: str) -> Exchange:
        """Write something about a project that bears on no premise."""
        name = self.name_for(project).text
        if self.dice.chance(0.06):
            return self.question(self.say("aside_open_question", p=name), (), "day_reply")
        if self.dice.chance(0.2):
            return self.question(self.say("aside_question", p=name), (), "casual_reply")
        return self.statement(self.say("in_passing", clause=self.say("aside", p=name)))

    def policy_talk(self, rulebook: Rulebook) -> Exchange:
        return self.statement(self.say("policy_talk", policy=rulebook.name))

    def chatter(self) -> Exchange:
        if self.dice.chance(0.2):
            return self.question(self.say("small_question"), (), "casual_reply")
        return self.statement(self.say("plain", clause=self.say("small_talk")))
