"""A rule-based evidence selector, written from one labelled sample with no sight of the generator.

Only sentence patterns are fixed here. Projects, aliases, options, premises and paraphrases come from each thread.
"""

# It is kept as its author wrote it, since it is the subject of a measurement.
# ruff: noqa: SIM102, SIM905, C408

import re
from collections import Counter, defaultdict
from datetime import date, timedelta
from types import SimpleNamespace as Row

from trials.core import Item

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
).split()
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
NUMBERS = {w: i for i, w in enumerate(SMALL)} | {w: 20 + 10 * i for i, w in enumerate(TENS)}
NUM = rf"(?:\d+(?:[,.]\d+)*|\b(?:{'|'.join(NUMBERS)})(?:-(?:{'|'.join(SMALL)}))?)\b"
MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
DAY = rf"(?:\d\d? {MONTH}|{MONTH} \d\d?\b)(?: \d{{4}})?"
WHEN = re.compile(rf"(?:, )?\b(?:from|starting) (?:({DAY})|(a|{NUM}) (week|day)s? from today),?")
NAME = r"((?:[Tt]he (?:[\w-]+ ){0,2}?[\w-]+)|[A-Z]\w+(?: [A-Z]\w+)??)"
TIES = [
    re.compile(p.replace("~", NAME))
    for p in (
        r"I'm calling ~ ~, and",
        r"(?:of us|here) call ~ ~$",
        r"^~ has earned a nickname: ~$",
        r"(?:paying|the customer) for ~, so .*?(?:called|it as|also|call it) ~$",
        r"^~(?: is run out of|'s client is in) .*?(?:called|it as|also|call it) ~$",
        r"^~ is (?:our name for|what we call|the one we call|another name for|short for|just) ~(?:,|$)",
        r"^~ means ~(?:,|$)",
        r"^~ and ~ are the same project",
        r"anyone new, ~ (?:is|means) (?:just |our name for )?~(?:,|$)",
        r"took ~ for [^.]+\. [^.]*?(?:really|means|[Ii]t's|[Tt]hat's|just|mean|name for) ~$",
        r"(?:asking about|puzzled by|us mention) ~\. .*?(?:[Tt]hat's|means?|[Ii]t's|just|really|name for) ~(?:,|$)",
    )
]
HEDGE = re.compile(
    r"apparently|supposedly|suppos(?:e|ing)\b|imagine|rumour|unconfirmed|word is|i(?:'ve)? (?:over)?heard (?:that|it)"
    r"|overheard|i was told|i'm told|i gather|reckon|thought that|to think|thinks|hunch"
    r"|i (?:half )?suspect|outside chance|guess"
    r"|had to bet|what-if|assumed|pencilled|whether|yet to confirm|(?:n't|not|nobody has) (?:been )?(?:confirm|check)"
    r"|going by (?:an?|some) |i'd (?:pick|prefer|go|be|choose|lean|say)|personally|propose\b|suggest\b|wonder if|maybe"
    r"|see a case|thinking aloud|an idea|a thought|my doubts$|have my doubts|second-hand|quote me|t vouch|misheard"
    r"|misunderstood|rely on|bet on|probably|perhaps|made-up|training example|in the (?:proposal|draft)|in your "
)
OTHER = re.compile(
    r"(?:^|\. )their|\btheirs\b|(?:like|similar to) §|person to ask|wiki page|team wiki"
    r"|email chain|write-up about|ticket about|(?:section|paragraph|heading) on|(?:can|now) go to"
)
SHRUG = re.compile(r"^(?:good question|no idea|(?:i'm )?not sure|i was wondering too)")
CHAT = re.compile(
    r"^(?:(?:yes, )?i (?:don't )?think so|i believe so|i doubt it|pretty sure|(?:afraid|sadly) not"
    r"|not that i know|no, sorry)"
)
LEAD = re.compile(r"^(?:i (?:asked|checked|looked)[^:]*|just had it confirmed[^:]*): ")
YESNO = re.compile(r"(?:^|[,:.] )(?:is|are|was|does|do|did|has|have|will)\b[^.:]*\?")
UNDO = re.compile(
    r"\b(?:withdraw(?:n|ing)|retract(?:ed|ing)|disregard|ignore|void|voided|annulled|invalid)\b"
    r"|no longer counts"
)
PASS = r"\b(?:passed|failed|cleared|got through|get through|pass|fail)\b"
TESTER = [r"(?:run|done|out) by ([^.,]+)", r"when (.+?) (?:did|ran|carried)", PASS + r" ([^.]+)'s "]
LIST = re.compile(
    r"only projects? on|has just §|only §.* (?:are|is) on"
    r"|(?:complete|whole|full) .*(?:is|be) §(?:,| and)"
)
VERB = r"(?:is|has|will|changes|goes)\b"
NAMED = [
    rf"§'s (.+?) ({VERB}.*)",
    rf"(?:^|that |and |[,:] |suppose |imagine |whether )the ((?:(?!that the|and the)[^,:])+?) for § ({VERB}.*)",
]
FILL = (
    r"(?:(?:is|has|will|be|it's|it'll|it|now|still|unchanged|at|changes?|changed|switched|gone|goes|go|to|up|down"
    r"|by|dropped|risen|fallen|increased|decreased|grown|come|been|back) )*"
)
DELTA = re.compile(rf"\b(?:up|down|by) {NUM}|than (?:it was|before)")
NEED = [
    r"(?:requirement|need) for (.+?) (?:on|for) §",
    r"(?:need|have to have|require) (.+?) (?:on|for) §",
    r"§ (?:[\w']+ ){0,2}?(?:needs?|requires?|calls? for|ha(?:s|ve) to have|(?:do|manage|gets? by) without) (.+)",
]
HAVE = [
    r"\bwe(?:'ve|'ll)? (?:[\w']+ ){0,2}?(?:have|got|obtained|secured|lost)(?: got)? (.+) for §",
    r"has § got (.+)",
    r"§ (?:(?:still|now|no longer|doesn't|won't|will) )*(?:has(?:n't)?|have|lacks)"
    r"(?: now| got| been given| obtained| secured| lost)* (.+)",
]
TAIL = r"(?: (?:after all|any more|in place|on file|now|these days|at the moment|as things stand))+$"
NEGATIVE = re.compile(
    r"n't (?:need|have|got|call|require)|\bno (?:need|req|longer)|without|lacks|lifted|removed"
    r"|dropped|lost"
)
MEASURE = re.compile(r"\w*(?:metre|gram|litre|byte|second|minute|hour|day|week|month|year|degree|tonne|mile)s|feet")
STOP = set("a an the of for to on in per and with at by is its".split())


def number(word):
    return float(word.replace(",", "")) if word[0].isdigit() else sum(NUMBERS[w] for w in word.split("-"))


def stems(phrase):
    return {w[:5] for w in re.findall(r"[a-z]{3,}", phrase) if w not in STOP}


def bare(phrase):
    return re.sub(r"^(?:an?|the) ", "", phrase.strip(" .,"))


def calendar(text, near):
    """Read a date; with no year, take the occurrence closest to `near`."""
    month = MONTHS.index(re.search(MONTH, text)[0][:3]) + 1
    day, *year = map(int, re.findall(r"\d+", text))
    years = year or (near.year - 1, near.year, near.year + 1)
    return min((date(y, month, 1) + timedelta(day - 1) for y in years), key=lambda d: abs(d - near))


class Thread:
    def __init__(self, turns):
        self.turns = list(turns)
        self.speakers = {t.speaker for t in self.turns}
        self.vocative = re.compile(rf", @?({'|'.join(map(re.escape, self.speakers))})(?=[.:]|$)")
        self.facts, self.undos, self.decisions = [], [], defaultdict(list)
        self.read_policies()
        self.read_names()
        self.rows = [self.row(i, t) for i, t in enumerate(self.turns)]
        for name, premise in self.premises.items():
            if premise.kind == "word":
                said = rf"{re.escape(name)}(?: for §)? (?={VERB}){FILL}([^.,?]+)"
                seen = Counter(
                    bare(m[1])
                    for r in self.rows
                    if "?" not in r.text and not OTHER.search(r.text)
                    if (m := re.search(said, r.text))
                )
                premise.values |= {v for v in seen if len(v.split()) < 4}
        self.read_messages()
        self.learn_paraphrases()

    def read_policies(self):
        self.policies, self.premises = {}, {}
        for i, turn in enumerate(self.turns):
            text = turn.text.lower()
            title = re.search(r"the ((?:(?!the )[\w-]+ ){1,3})policy", text)
            if not title or not re.search(r"(?:if|when) a project", text):
                continue
            title = title[1].strip()
            options = re.findall(r"(?:it gets|we use|the choice is|project gets|case it's) ([^.]+)", text)
            self.policies[title] = Row(at=i, options={bare(o) for o in options})
            for rule in re.findall(r"(?:if|when) a project(.+?), (?:it gets|we use|the choice is)", text):
                for clause in re.split(r"(?:,| and) (?=its? )", rule):
                    clause = re.sub(r"^(?:'s|its|it)? ", "", clause)
                    for kind, pattern in (
                        ("test", r"latest valid (.+)"),
                        ("list", r"^is(?:n't)? on (.+)"),
                        ("need", r"^(?:doesn't )?needs? (.+)"),
                        ("have", r"^(?:has|doesn't have) (.+)"),
                        ("number", rf"(.+?) is (?:[a-z]+ ){{1,3}}?({NUM}) ?(\w*)"),
                        ("word", r"(.+?) is (?:anything but )?(.+)"),
                    ):
                        if m := re.search(pattern, clause):
                            premise = self.premises.setdefault(bare(m[1]), Row(kind=kind, policy=title, values=set()))
                            premise.unit = m[3] if kind == "number" else ""
                            if kind == "word":
                                premise.values.add(bare(m[2]))
                            break

    def read_names(self):
        """Find the projects, then tie each alias to one, with the messages that the tie rests on."""
        text = "\n".join(t.text for t in self.turns)
        policy = " ".join(self.turns[p.at].text for p in self.policies.values())
        counts = Counter(re.findall(r"\b(?:for|on|about) ([A-Z][a-z]+)\b(?! [A-Z\d])", text))
        names = {
            n.lower(): (n.lower(), ())
            for n, c in counts.items()
            if c > 3 and n not in self.speakers and not n.endswith("day") and not re.search(rf"\b{n}\b", policy)
        }
        ties, asked = [], []
        for i, turn in enumerate(self.turns):
            line = self.vocative.sub("", turn.text).rstrip(". 👍")
            if m := re.search(rf"[Ww]hich project (?:is|do people mean by) {NAME}\?", line):
                asked.append((i, m[1], turn.speaker))
                continue
            asked = [a for a in asked if i - a[0] < 12]
            m = re.match(rf"(?:[Tt]hat's|[Ii]t's another name for|[Ii]t's|[Ww]e mean|[Tt]hey mean)? ?{NAME}$", line)
            if m and asked and (m[1].lower() in names or any(m[1].lower() in t[:2] for t in ties)):
                to = self.vocative.search(turn.text)
                if ask := next((a for a in reversed(asked) if not to or a[2] == to[1]), None):
                    asked.remove(ask)
                    ties.append((ask[1].lower(), m[1].lower(), (ask[0], i)))
                    continue
            starts = [line] + [line[m.end() :] for m in re.finditer(r"[,:] ", line[:40])]
            if m := next((m for p in TIES for s in starts if (m := p.search(s))), None):
                ties.append((m[1].lower(), m[2].lower(), (i,)))
        tied = {n for tie in ties for n in tie[:2]}
        nouns = "job|project|gig|one|order|account|contract|commission"
        for alias in sorted(set(re.findall(rf"\bthe [A-Z][a-z]+ (?:{nouns})\b", text))):
            if alias.lower() not in tied:  # An unfamiliar wording: take the alias's first use as its tie.
                i, line = next((i, t.text) for i, t in enumerate(self.turns) if alias[1:] in t.text)
                ties += [
                    (alias.lower(), w.lower(), (i,)) for w in re.findall(r"[A-Z][a-z]+", line) if w.lower() in names
                ][:1]
        for a, b, ids in sorted(ties, key=lambda tie: tie[2][-1]):
            # A nickname may look like a project's name, but its first use is its tie.
            first = {n: m.start() if (m := re.search(rf"\b{re.escape(n)}\b", text, re.I)) else 0 for n in (a, b)}
            old, new = sorted((a, b), key=lambda n: (n not in names, first[n]))
            if a in names and b in names and not names[new][1] and not names[old][1]:
                before = "\n".join(t.text for t in self.turns[: ids[0]])
                if new.title() in before:
                    continue
            root, path = names.setdefault(old, (old, ()))
            names[new] = (root, path + ids)
        self.names = names
        forms = [f"(?i:{re.escape(n)})" if " " in n else n.title() for n in sorted(names, key=len, reverse=True)]
        self.mention = re.compile(rf"\b(?:{'|'.join(forms) or '§'})\b")

    def row(self, i, turn):
        named = [self.names[n.lower()] for n in self.mention.findall(turn.text)]
        to = self.vocative.search(turn.text)
        text = self.mention.sub("§", self.vocative.sub("", turn.text)).lower().rstrip(". 👍")
        day = effective = date.fromisoformat(str(turn.date)[:10])
        if m := WHEN.search(text):
            count = 0 if m[1] else 1 if m[2] == "a" else number(m[2])
            effective = calendar(m[1], day + timedelta(90)) if m[1] else day + timedelta(count * (7, 1)[m[3] == "day"])
            text = (
                (text[: m.start()] + ("," if m[0][0] == m[0][-1] else "") + text[m.end() :]).strip().replace("  ", " ")
            )
        return Row(
            at=i,
            text=text,
            to=to and to[1],
            speaker=turn.speaker,
            day=day,
            effective=effective,
            project=named[0][0] if named else None,
            ids={i}.union(*(n[1] for n in named)),
        )

    def value(self, text):
        """Read what follows a premise's name: (kind, value, unit), or None."""
        rest = text[re.match(FILL, text).end() :]
        if m := re.match(rf"({NUM}) ?([a-z%]*)", rest):
            unit = "" if m[2] in ("as", "more", "less", "higher", "lower", "fewer", "now") else m[2]
            return "number", None if DELTA.search(text) else number(m[1]), unit
        rest = bare(re.split(r"[.,]| as of", rest)[0])
        return ("word", rest, "") if any(rest in p.values for p in self.premises.values()) else None

    def clause(self, text):
        """Read one clause about a project: (kind, phrase, value, unit), or None."""
        if LIST.search(text):
            return "list", "", None, ""
        if re.search(rf"§ (?:has |didn't )?{PASS}|a pass when", text):
            return "test", "", None, ""
        for pattern in NAMED:
            if (m := re.search(pattern, text)) and (value := self.value(m[2])):
                return value[0], m[1], *value[1:]
        for kind, patterns in (("need", NEED), ("have", HAVE)):
            for pattern in patterns:
                if m := re.search(pattern, text):
                    phrase = bare(re.sub(TAIL, "", m[1].split(", ")[0]))
                    chatter = r"new |its own|earned|moved|gone|been|a couple|a broken|a place|to |" + NUM
                    aside = re.search(r"(?:for|on|about) § (?:\w+ )?(?:has|needs)", text) and pattern != NEED[0]
                    if not aside and not re.match(chatter, phrase) and not re.search(r"\b\d+(?:,\d+)* ", phrase):
                        return kind, phrase, not NEGATIVE.search(text), ""
        if m := re.search(rf"§(?:'s)? ((?:[\w-]+ ){{1,6}}?)({NUM}) ?([a-z%]*)", text):
            if not re.search(r"day\b|morning|lunch|moved|room|office|(?:^|is )at $", m[1]):
                return "number", f"{m[1]}# {m[3]}", number(m[2]), m[3]
        if m := re.search(rf"({NUM}) ([a-z]+s|feet|people) (?:[a-z]+ ){{0,3}}?(?:of|on|for|in|from|to) §", text):
            return "number", f"# {m[2]}", number(m[1]), m[2]
        units = "|".join(p.unit for p in self.premises.values() if p.unit)
        if units and (m := re.search(rf"({NUM}) ({units})\b(?! ago)", text)):
            return "number", f"# {m[2]}", number(m[1]), m[2]
        return None

    def state(self, row, kind, phrase, value, unit, counts):
        mark = (
            "same"
            if re.search(r"\bstill\b|unchanged", row.text)
            else "change"
            if re.search(
                r"no longer|any more|after all|now (?:need|req|has|have|got|call)|lifted|removed|dropped", row.text
            )
            else ""
        )
        self.facts.append(Row(**vars(row), kind=kind, phrase=phrase, value=value, unit=unit, counts=counts, mark=mark))

    def decide(self, row, text):
        found = [
            (len(o), title)
            for title, p in self.policies.items()
            for o in p.options
            if re.search(
                rf"(?:with|on|for|it's|be|picked|pick|chosen|chose|^) ?(?:an? |the )?{re.escape(o)}"
                r"(?: for §|[.?]|$)",
                text,
            )
        ]
        for size, title in found:
            if size == max(found)[0] and row:
                self.decisions[title, row.project].append(row)
        return bool(found)

    def read_messages(self):
        waiting, policies = [], {p.at for p in self.policies.values()}
        policies |= {i for _, path in self.names.values() for i in path}
        for row in self.rows:
            text = row.text
            waiting = [q for q in waiting if row.at - q.at < 12]
            if row.at in policies:
                continue
            if "?" in text:
                if "which project " not in text:
                    waiting.append(row)
            elif self.reply(row, waiting) or OTHER.search(text):
                continue
            elif UNDO.search(text) and (row.project or re.search(DAY, text)):
                if not HEDGE.search(text.replace("about whether", "")):
                    self.undos.append(row)
            elif row.project:
                counts = not HEDGE.search(text)
                if self.decide(counts and row, text):
                    continue
                sentence = next(s for s in text.split(". ") if "§" in s)
                for part in re.split(r", and (?=(?:its?|we|there's) )", sentence):
                    if "§" not in part:
                        part = re.sub(r"\bit\b", "§", re.sub(r"^its ", "§'s ", part))
                    if read := self.clause(part):
                        self.state(row, *read, counts)

    def reply(self, row, waiting):
        """If this is a reply, pair it with the latest open question that it fits."""
        text = LEAD.sub("", row.text)
        first = text.split(". ")[0]
        guess = re.match(r"at a guess|i'd guess|my guess|if i had to bet", text)
        value = None if "§" in first else self.value(first)
        if SHRUG.match(text) or guess:
            shape = "any"
        elif CHAT.match(text) or re.match(r"(?:yes|yep|yeah|no|nope)(?:[.,]|$)", text):
            shape = "yes"
        elif re.match(r"(?:should be |we said |it's )?\w+day(?:, i think)?$", text):
            shape = "day"
        elif re.match(r"(?:the whole list is |just |only |it's )?§(?:(?:,| and) §)*(?:, and that's all)?$", first):
            shape = "list"
        elif "§" not in first and self.decide(None, first):
            shape = "option"
        elif value and not re.search(r"day\b(?<!today)(?<! a day)", first):
            shape = "value"
        else:
            return False

        def fits(q):
            if q.speaker == row.speaker or row.to not in (None, q.speaker):
                return False
            kind = (
                "day"
                if re.search(r"which day|when's|when is|what day", q.text)
                else "list"
                if re.search(r"what's on |which projects", q.text)
                else "option"
                if re.search(r"under the .*policy", q.text) and not self.decide(None, q.text)
                else "value"
                if re.search(r"what's|what do|tell me|anyone know|change (?:to|coming|sched)", q.text)
                else "yes"
                if YESNO.search(q.text)
                else "value"
            )
            return shape in ("any", kind)

        ask = next((q for q in reversed(waiting) if fits(q)), None)
        if not ask:
            return shape != "list"
        waiting.remove(ask)
        asked = ask.text.split("?")[0].split(". ")[-1]
        if shape in ("any", "day") or CHAT.match(text) or OTHER.search(asked) or HEDGE.search(text):
            return True
        counts = not HEDGE.search(asked)
        both = Row(**vars(row) | dict(project=ask.project, ids=row.ids | ask.ids, text=f"{asked}. {text}"))
        if shape == "list":
            self.state(both, "list", "", None, "", counts)
        elif not ask.project:
            pass
        elif shape == "option":
            self.decide(counts and both, first)
        elif shape == "value":
            asked = re.sub(TAIL, "", asked)
            if m := re.search(r"§'s (.+)", asked) or re.search(r".*?\bthe (?:latest on the )?(.+) for §", asked):
                self.state(both, value[0], m[1], *value[1:], counts)
        elif not self.decide(counts and text[0] == "y" and both, asked) and (read := self.clause(asked)):
            self.state(both, read[0], read[1], text[0] == "y", "", counts)
        return True

    def targets(self, undo):
        """The statements that a withdrawal could mean, whatever their premise."""
        earlier = [
            f
            for f in self.facts
            if f.at < undo.at
            and f.counts
            and ((f.project == undo.project and f.kind != "list") or (f.kind == "list" and not undo.project))
        ]
        if m := re.search(DAY, undo.text):
            day = calendar(m[0], undo.day - timedelta(90))
            words = re.findall(r"\w+", undo.text[: m.start()])
            who = next((s for s in self.speakers if s.lower() in words), undo.speaker)
            found = [f for f in earlier if f.day == day and f.speaker == who]
            flag = "about whether" in undo.text
            return [f for f in found if (f.kind in ("need", "have")) == flag] or found
        found = []
        for fact in earlier:
            if fact.kind == "test":
                if any(bare(who) in undo.text for pattern in TESTER for who in re.findall(pattern, fact.text)):
                    found.append(fact)
        return found[-1:]

    def learn_paraphrases(self):
        """Give each phrase the premise that best fits its words, units, values, neighbours and withdrawals."""
        groups, links = defaultdict(list), Counter()
        for fact in self.facts:
            groups[fact.kind, fact.phrase].append(fact)
        for undo in self.undos:
            undo.found = self.targets(undo)
            topic = undo.text.split(" about ")[-1].split(". ")[0]
            undo.key = max((k for k in groups if k[1] and k[1] in topic), key=lambda k: len(k[1]), default=None)
            if undo.key and len(undo.found) == 1:
                other = undo.found[0].kind, undo.found[0].phrase
                links.update([(undo.key, other), (other, undo.key)])
        owner = {k: k[1] for k in groups if k[1] in self.premises}
        fixed, together = set(owner), defaultdict(list)
        for fact in self.facts:
            together[fact.at].append((fact.kind, fact.phrase))

        def fit(key, name):
            premise, mine = self.premises[name], groups[key]
            kin = [k for k in owner if owner[k] == name and k != key]
            theirs = [f for k in kin for f in groups[k]]
            score = 4 * len(stems(key[1]) & stems(name)) + 5 * sum(links[key, k] for k in kin)
            score += 2 * len(stems(key[1]) & stems(" ".join(k[1] for k in kin)))
            for other in (k for f in mine for k in together[f.at] if k != key and k in owner):
                score += 5 * (self.premises[owner[other]].policy == premise.policy)
            if key[0] in ("number", "word"):
                values = {f.value for f in theirs} | premise.values
                score += 12 * sum(f.value in values for f in mine) / len(mine)
                units, known = {f.unit for f in mine} - {""}, ({f.unit for f in theirs} | {premise.unit}) - {""}
                if units:
                    score += 15 if units & known else -15 if known else -4 if MEASURE.match(max(units)) else 0
                elif premise.unit:
                    score += 8 if premise.unit in key[1] else -25 if MEASURE.match(premise.unit) else -6
            last = {}
            for fact in sorted((f for f in mine + theirs if f.counts), key=lambda f: (f.effective, f.at)):
                before = last.get(fact.project)
                last[fact.project] = fact
                if before and (before.phrase == key[1]) != (fact.phrase == key[1]):
                    if fact.mark:
                        score += 1 if (before.value == fact.value) == (fact.mark == "same") else -2
                    if fact.at < len(self.turns) / 6:  # Opening statements seldom repeat a premise.
                        score -= 1.5
            return score

        for _ in range(3):
            for key in sorted(set(groups) - fixed, key=lambda k: (-len(groups[k]), k)):
                if rivals := [n for n, p in self.premises.items() if p.kind == key[0]]:
                    owner[key] = max(rivals, key=lambda n: fit(key, n))
        self.owner, self.withdrawn = owner, {}
        for fact in self.facts:
            fact.premise = owner.get((fact.kind, fact.phrase))
            fact.rare = len(groups[fact.kind, fact.phrase]) < 2 and fact.phrase not in self.premises
        for undo in self.undos:
            for fact in [f for f in undo.found if f.premise == owner.get(undo.key)] or undo.found:
                self.withdrawn[fact.at, fact.premise] = undo

    def evidence(self, name, project, cutoff):
        """Yield (rank, messages): the present value, later statements' withdrawals, then older values as insurance."""
        facts = sorted(
            (
                f
                for f in self.facts
                if f.premise == name
                and f.counts
                and f.effective <= cutoff
                and (f.project == project or f.kind == "list")
            ),
            key=lambda f: (f.effective, f.at),
        )
        undos = {f.at: u for f in facts if (u := self.withdrawn.get((f.at, name))) and u.day <= cutoff}
        depth = 0
        while facts and depth < 3:
            fact = facts.pop()
            if fact.at in undos:
                yield 2 * depth + 1, undos[fact.at].ids
                continue
            ids, base, older = set(fact.ids), fact, [f for f in facts if f.at not in undos]
            while base.kind == "number" and base.value is None and older:
                base = older.pop()
                ids |= base.ids
            yield 2 * depth, ids
            depth += not fact.rare

    def select(self, question, cap):
        title = max((t for t in self.policies if f"{t} policy" in question.lower()), key=len, default=None)
        if title is None:
            return []
        cutoff = date.fromisoformat(re.search(r"\d{4}-\d\d-\d\d", question)[0])
        wanted = [(-2, {self.policies[title].at})]
        for project in re.findall(r"(\w+) \(D_", question):
            project = self.names.get(project.lower(), (project.lower(),))[0]
            wanted += [(3 if i else -1, d.ids) for i, d in enumerate(self.decisions[title, project])]
            for name, premise in self.premises.items():
                if premise.policy == title:
                    wanted += self.evidence(name, project, cutoff)
        chosen = []
        for _, ids in sorted(wanted, key=lambda w: w[0]):
            new = sorted(ids - set(chosen))
            cost = sum(len(self.turns[i].text.split()) + 3 for i in new)
            if cost <= cap:
                chosen, cap = chosen + new, cap - cost
        return [self.turns[i].key for i in chosen]


class Parser:
    def __init__(self):
        self.threads = {}

    def add(self, space, turns):
        self.threads[space] = Thread(turns)

    def search(self, space, question, word_cap):
        return [Item("", [key]) for key in self.threads[space].select(question.text, word_cap)]

    def delete(self, space):
        self.threads.pop(space, None)
