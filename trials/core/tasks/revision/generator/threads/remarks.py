"""Puts remarks on premises into words. A message's text and its facts are made from the same values."""

from collections.abc import Mapping
from datetime import date

from trials.core.tasks.revision.generator.dice import Dice
from trials.core.tasks.revision.generator.phrasing import joined
from trials.core.tasks.revision.generator.threads.lines import Exchange, Line
from trials.core.tasks.revision.generator.threads.rulebook import Rulebook
from trials.core.tasks.revision.generator.threads.team import ALIAS, PARAPHRASE, REPLY, Phrase, Team, Writer
from trials.core.tasks.revision.generator.threads.tracks import Remark

_MOST_WEEKS = 20
# The share of unsettled replies that are worded firmly, because it is their question that only supposes.
_SUPPOSED = 0.5
_BARE_ANSWERS = ("yes", "no", "value_answer")
_YES_OR_NO = ("need", "asset", "roster", "test")


class RemarkWriter(Writer):
    def __init__(self, team: Team, dice: Dice, rulebook: Rulebook, remark: Remark, written: Mapping[Remark, Line]):
        """`written` has the message of each earlier remark."""
        super().__init__(team, dice, remark.day)
        self._rulebook = rulebook
        self._remark = remark
        self._written = written
        self._project = self.name_for(remark.project)
        if remark.kind == "lookalike":
            self._project = self._project._replace(text=self.say("lookalike", p=self._project.text))
        self._noun = self._noun_of(remark)

    def exchange(self) -> Exchange:
        remark = self._remark
        if remark.withdraws:
            exchange = self._withdrawal(remark.withdraws)
        elif remark.kind == "mention":
            exchange = self._mention()
        elif remark.kind == "question" or (self._can_be_a_reply() and self.dice.chance(REPLY)):
            exchange = self._asked()
        else:
            exchange = self._stated()
        exchange.first.type = "draft"
        record = record_in(exchange)
        record.type = "draft" if remark.kind in ("rumour", "question") else "note"
        record.effective = remark.effective
        if remark.kind in ("note", "rumour"):
            record.states = tuple((one.premise.id, one.value) for one in (remark, remark.also) if one)
        return exchange

    def _can_be_a_reply(self) -> bool:
        remark = self._remark
        is_yes_or_no = bool(remark.project) and remark.premise.kind in _YES_OR_NO
        return remark.also is None and not (is_yes_or_no and remark.effective)

    def _stated(self) -> Exchange:
        remark = self._remark
        clause, parts = self._clause(remark, self._noun)
        if remark.also:
            more, further = self._clause(remark.also, self._noun_of(remark.also))
            clause += f", and {more}"
            parts += further
        if remark.effective:
            when = self._when(remark.effective)
            clause = self.say("scheduled", clause=clause, when=when.text)
            parts += (when,)
        text = self.say("doubtful" if remark.kind == "rumour" else "settled", clause=clause)
        return self.statement(text, self._project, *parts)

    def _clause(self, remark: Remark, noun: Phrase) -> tuple[str, tuple[Phrase, ...]]:
        value = self._value(remark)
        rule = self._rule_for(remark)
        if rule == "number_plain" and noun.obstacles and remark.kind != "lookalike" and self.dice.chance(0.6):
            rule = f"said {remark.premise.noun}"
        blanks = self._about(noun) | {"value": value.text, "amount": value.text, "tester": remark.tester}
        return self.say(rule, way=_way(remark), **blanks), (noun, value)

    def _about(self, noun: Phrase) -> dict[str, str]:
        """A paraphrase or a lookalike is too long to go with a possessive."""
        blanks = {"p": self._project.text, "noun": noun.text}
        is_long = noun.obstacles or self._remark.kind == "lookalike"
        return blanks | {"its": self.say("its_at_length", **blanks)} if is_long else blanks

    def _rule_for(self, remark: Remark) -> str:
        kind = remark.premise.kind
        if not remark.project:
            return "whole_list"
        if remark.base:
            return f"number_{_way(remark)}"
        stem = f"{kind}_{str(remark.value).lower()}" if kind in _YES_OR_NO else kind
        if remark.tester:
            return stem
        if remark.previous is None or self.dice.chance(0.3):
            return f"{stem}_plain"
        return f"{stem}_same" if remark.previous == remark.value else f"{stem}_changed"

    def _asked(self) -> Exchange:
        remark = self._remark
        question_rule, answer_rule = self._rules_for_asking()
        reply_rule = "sure_reply"
        blanks = self._about(self._noun) | {"tester": remark.tester}
        question = self.say(question_rule, **blanks)
        if remark.kind == "question":
            return self.question(question, (self._project, self._noun), "no_reply", Phrase(""))
        if remark.kind == "rumour":
            reply_rule = "unsure_reply"
            if answer_rule in _BARE_ANSWERS and self.dice.chance(_SUPPOSED):
                reply_rule = "plain_reply"
                question = self._supposing(question_rule, blanks)
            answer_rule += "_guess" * (answer_rule in _BARE_ANSWERS)
        value = self._value(remark)
        when = self._when(remark.effective) if remark.effective else Phrase("")
        text = self.say(answer_rule, value=value.text, amount=value.text, when=when.text)
        answer = Phrase(text, value.context, value.obstacles + when.obstacles)
        return self.question(question, (self._project, self._noun), reply_rule, answer)

    def _supposing(self, question_rule: str, blanks: dict[str, str]) -> str:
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
        return ("change_question", f"{_way(remark)}_answer") if remark.base else ("value_question", "value_answer")

    def _mention(self) -> Exchange:
        kind = self._remark.premise.kind if self._remark.project else "list"
        subject = self.say(f"{kind}_subject", **self._about(self._noun))
        if self.dice.chance(REPLY):
            question = self.say("mention_question", subject=subject)
            answer = Phrase(self.say(self.dice.pick(("yes", "no"))))
            return self.question(question, (self._project, self._noun), "sure_reply", answer)
        text = self.say("settled", clause=self.say("mention", subject=subject))
        return self.statement(text, self._project, self._noun)

    def _withdrawal(self, withdrawn: Remark) -> Exchange:
        line = self._written[withdrawn]
        blanks = self._about(self._noun)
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
        return Phrase(self.dice.pick(paraphrases), (), ("paraphrase",)) if self.dice.chance(PARAPHRASE) else Phrase(own)

    def _value(self, remark: Remark) -> Phrase:
        """For a relative note, the difference."""
        value = remark.value
        if isinstance(value, tuple):
            names = [self.name_for(member, ALIAS / 2) for member in value]
            context = tuple(each for name in names for each in name.context)
            return Phrase(joined([name.text for name in names]), context, ("alias",) if context else ())
        if remark.premise.kind != "number":
            return Phrase(str(value))
        if remark.base is None:
            return Phrase(f"{self.speaker.number(int(value))} {remark.premise.unit}")
        base = self._written[remark.base]
        assert isinstance(remark.base.value, int)
        amount = self.speaker.number(abs(int(value) - remark.base.value))
        return Phrase(f"{amount} {remark.premise.unit}", (base.id, *base.context), ("relative",))

    def _when(self, day: int) -> Phrase:
        weeks = (day - self.day) // 7
        if self.dice.chance(0.5) or weeks > _MOST_WEEKS:
            return Phrase(self._date(day))
        return Phrase("a week today" if weeks == 1 else f"{self.speaker.number(weeks)} weeks today", (), ("relative",))

    def _date(self, day: int) -> str:
        return self.speaker.date(date.fromordinal(day), date.fromordinal(self.day))


def record_in(exchange: Exchange) -> Line:
    """The message that carries the meaning."""
    return exchange.response if exchange.is_question and exchange.response else exchange.first


def _way(remark: Remark) -> str:
    is_down = isinstance(remark.previous, int) and isinstance(remark.value, int) and remark.value < remark.previous
    return "down" if is_down else "up"
