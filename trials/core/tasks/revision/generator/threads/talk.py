"""Puts into words all that is not about a premise: policies, decisions, aliases, asides and chatter."""

from trials.core.tasks.revision.generator.phrasing import joined
from trials.core.tasks.revision.generator.threads.lines import Exchange
from trials.core.tasks.revision.generator.threads.remarks import record_in
from trials.core.tasks.revision.generator.threads.rulebook import Rulebook
from trials.core.tasks.revision.generator.threads.team import REPLY, Alias, Phrase, Writer
from trials.core.tasks.revision.key import Condition


class TalkWriter(Writer):
    def policy(self, rulebook: Rulebook) -> Exchange:
        sentences = []
        for rule in rulebook.policy.rules:
            tests = [self._test(rulebook, condition, is_first=not index) for index, condition in enumerate(rule.when)]
            form = "rule" if tests else "otherwise"
            sentences.append(
                self.say(form, conditions=joined(tests) if tests else "", option=rulebook.options[rule.option])
            )
        line = self.line(self.speaker, self.say("policy", policy=rulebook.name, rules=" ".join(sentences)))
        line.type = "policy"
        return Exchange(line)

    def _test(self, rulebook: Rulebook, condition: Condition, *, is_first: bool) -> str:
        words = rulebook.words[condition.premise]
        value = condition.value
        rule = f"{words.kind}_{str(value).lower()}" if isinstance(value, bool) else condition.op
        return self.say(
            f"{rule}_test",
            subject="a project" if is_first else "it",
            owner="a project's" if is_first else "its",
            noun=words.names[0],
            value=f"{self.speaker.number(int(value))} {words.unit}" if words.unit else str(value),
        )

    def decision(self, project: str, rulebook: Rulebook, option: str) -> Exchange:
        name = self.name_for(project)
        blanks = {"p": name.text, "policy": rulebook.name, "option": rulebook.options[option]}
        if self.dice.chance(REPLY):
            question, answer = self.dice.pick((("decision_question", "option_answer"), ("option_question", "yes")))
            said = Phrase(self.say(answer, **blanks))
            exchange = self.question(self.say(question, **blanks), (name,), "decision_reply", said)
        else:
            exchange = self.statement(self.say("decision", **blanks), name)
        exchange.first.type = "draft"
        record = record_in(exchange)
        record.type = "decision"
        record.option = option
        return exchange

    def proposal(self, project: str, rulebook: Rulebook, option: str) -> Exchange:
        name = self.name_for(project)
        blanks = {"p": name.text, "option": rulebook.options[option]}
        if self.dice.chance(REPLY):
            exchange = self.question(self.say("option_question", **blanks), (name,), "no_reply", Phrase(""))
        else:
            text = self.say("proposal", clause=self.say("decided", **blanks), **blanks)
            exchange = self.statement(text, name)
        exchange.first.type = record_in(exchange).type = "draft"
        return exchange

    def tie(self, project: str, kind: str, word: str, other: str) -> Exchange:
        """Says what an alias means, and lets the team use it from the next day on.

        It may do so by way of an older alias, or in contrast to the project `other`.
        """
        alias = word if kind == "nickname" else self.say(f"{kind}_alias", word=word)
        name = self.name_for(project, 0.25)
        if self.dice.chance(0.2):
            answer = name._replace(text=self.say("tie_answer", p=name.text))
            exchange = self.question(self.say("tie_question", alias=alias), (), "plain_reply", answer)
        else:
            rule = "contrasting_tie" if self.dice.chance(0.08) else f"{kind}_tie"
            exchange = self.statement(self.say(rule, p=name.text, alias=alias, word=word, other=other), name)
        record = record_in(exchange)
        self.team.aliases.setdefault(project, []).append(Alias(alias, self.day, (record.id, *record.context)))
        return exchange

    def aside(self, project: str) -> Exchange:
        """It is framed as a remark on a premise would be."""
        name = self.name_for(project).text
        if self.dice.chance(0.06):
            day = Phrase(self.say("weekday"))
            return self.question(self.say("aside_open_question", p=name), (), self._any_reply(), day)
        if self.dice.chance(REPLY):
            return self._yes_or_no(self.say("aside_question", p=name))
        if self.dice.chance(0.1):
            return self.statement(self.say("resolved", clause=self.say("arrangement", p=name)))
        frame = self.dice.pick(("plain", "plain", "plain", "settled", "doubtful"))
        return self.statement(self.say(frame, clause=self.say("aside", p=name)))

    def policy_talk(self, rulebook: Rulebook) -> Exchange:
        return self.statement(self.say("policy_talk", policy=rulebook.name))

    def chatter(self) -> Exchange:
        if self.dice.chance(0.2):
            return self._yes_or_no(self.say("small_question"))
        return self.statement(self.say("plain", clause=self.say("small_talk")))

    def _yes_or_no(self, question: str) -> Exchange:
        reply = self._any_reply()
        answer = self.dice.pick(("yes", "no")) + "_guess" * (reply == "unsure_reply")
        return self.question(question, (), reply, Phrase(self.say(answer)))

    def _any_reply(self) -> str:
        return self.dice.pick(("plain_reply", "sure_reply", "sure_reply", "unsure_reply", "no_reply"))
