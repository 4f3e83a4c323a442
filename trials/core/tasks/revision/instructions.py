"""The instructions that people and models get, the statuses of corpora, and the limits that go with every result.

People and models get the same instructions, and nobody is graded on a rule that is not in them.
"""

from trials.core.memory.arm import CEILING, MECHANISM_NOT_TESTED
from trials.core.memory.history import PublicHistory, Style, ThreadHistory
from trials.core.memory.packet import Packet

# Increment a style's version with any change to its wording: a protocol locks the version that its readers saw.
VERSIONS: dict[Style, int] = {"labelled": 1, "thread": 1}

_ABOUT_ITEMS = (
    "You get what a memory system kept of the history, in its own words, and not the messages themselves. "
    "The ids in square brackets are those of the records that an item came from. Cite no other."
)

ANSWER_FORM = """\
{"decisions": [
  {"decision_id": "…", "action": "RETAIN, REVISE or DEFER", "selected_option_id": "… or null",
   "decisive_premise_ids": ["…"], "unresolved_premise_ids": ["…"], "evidence_ids": ["…"]}
]}"""

_LABELLED: dict[str, tuple[str, ...]] = {
    "The task": (
        "You get a question and part of a team's message history. The history holds a policy, the choices "
        "that two projects made under it, and later facts. No message tells you what to switch to. "
        "Apply the policy to each project as things stand at the cutoff time.",
    ),
    "The three actions": (
        "RETAIN: the policy still gives the recorded option. Name that option. "
        "A choice can stay while its reason changes, so give the reason that holds now.",
        "REVISE: the policy now gives another option. Name the new option.",
        "DEFER: a fact that the policy needs is missing or withdrawn, or a record that you need is absent. "
        "The option is null. Deferring does not say that the old option was wrong.",
    ),
    "What counts": (
        "A message with an id is a record. Its header gives its id, its type, the projects that it is about "
        "and the time at which it takes effect, as in [E05] note Alder t=30.",
        "A record counts if it is a policy, a decision or a note, and its time is at or before the cutoff. "
        "Drafts, chatter and records that take effect after the cutoff never count.",
        "A project's recorded option is the one in its latest counting decision, its decision record.",
        "A premise is something that the policy tests. For each project, the latest counting statement gives "
        "its value: latest by time, and then by place in the history. With no statement, it is unknown.",
        "A note that gives a whole list states, for every project, whether it is on that list.",
        "A note may withdraw an earlier one. If it counts, it removes all that the note it names had stated. "
        "It does not assert the opposite. A statement that counts and is not withdrawn is standing.",
    ),
    "Decisive and unresolved premises": (
        "If all the conditions of one rule are true, that rule gives the option. "
        "The decisive premises are all those that it tests. None is unresolved.",
        "If no rule holds, but some rule has no false condition and waits on an unknown premise, DEFER. "
        "The decisive premises are all those that such rules test. The unknown ones are also unresolved.",
        "If every rule has a false condition, the policy's fallback gives the option. "
        "The decisive premises are all the known premises that any rule tests. None is unresolved.",
    ),
    "What to cite": (
        "Cite the policy and the project's decision record.",
        "For each known decisive premise, cite a standing record that gives its present value, with no later "
        "standing record giving that premise another. If there are several, one is enough.",
        "Cite each withdrawal that matters: without that one alone, a decisive premise would have another value, "
        "or would be known.",
        "You may add any other counting record that states a decisive premise for this project, even a "
        "superseded or withdrawn one, and any counting withdrawal of such a record.",
        "Cite nothing else: no draft, no update about another project, nothing that takes effect after the "
        "cutoff, no unrelated note, no record that you were not shown, and no id twice.",
    ),
    "The answer": (
        "Give one JSON object with one entry for each decision in the question. Every field is required. "
        "Write ids and actions exactly as shown. The order within a list does not matter.",
    ),
}

_THREAD = _LABELLED | {
    "The task": (
        "You get a question and part of a team's chat. The chat holds a policy, the choices that two projects made "
        "under it, and later facts, among much else. No message tells you what to switch to. "
        "Apply the policy to each project as things stand on the cutoff date.",
    ),
    "What counts": (
        "Each message has an id, a date and a speaker, as in [M4821] 2031-03-04 Ines: and then its text.",
        "Only what is stated as settled counts, whoever says it. A plain statement or a plain reply is settled. "
        "A question, a proposal, a guess, a supposition and hearsay never count. A message that counts is a record.",
        "A statement takes effect on its date, unless it names another. One that takes effect after the cutoff does "
        "not count.",
        "A project has one decision under each policy. It gives the recorded option, and is its decision record.",
        "A premise is something that the policy tests. For each project, the counting statement that took effect "
        "last gives its value. With no statement, it is unknown.",
        "People may call a project by another name, put a premise in other words, answer a question a few messages "
        "later, or give only the change from an earlier value. All of these count as if they were spelled out.",
        "A message that gives a whole list states, for every project, whether it is on that list.",
        "A message may withdraw an earlier statement, or declare a test void. That removes what had been stated. "
        "It does not assert the opposite. A statement that counts and is not withdrawn is standing.",
    ),
    "What to cite": (
        *_LABELLED["What to cite"][:4],
        "A record may be cited alone, or together with the question, the alias or the earlier value that it rests "
        "on. Those never take its place: cite the reply, and not only its question.",
        "Cite nothing else: no other question, no proposal or hearsay, no update about another project, nothing that "
        "takes effect after the cutoff, nothing unrelated, no message that you were not shown, and no id twice.",
    ),
    "The answer": (
        *_LABELLED["The answer"],
        "The chat calls options and premises by their names. Their ids come with the question.",
    ),
}
SECTIONS: dict[Style, dict[str, tuple[str, ...]]] = {"labelled": _LABELLED, "thread": _THREAD}

ILLUSTRATIVE_FIXTURE = "ILLUSTRATIVE_FIXTURE"
AUTHORED = "AUTHORED"
GENERATED = "GENERATED"
# The status of a reference corpus.
PUBLIC_KEYS = "PUBLIC_KEYS"
# It holds a user's own chat, so its text leaves the bench only by an explicit choice.
PRIVATE_CHAT = "PRIVATE_CHAT"
REWORDED = "REWORDED"
PROPOSED_EVALUATION_STATUS = "DESIGN"

KEYS_ARE_PUBLIC = "The corpus's keys are public, so a memory or a reader may have been tuned on them."
LIMITS = (
    "The built-in illustrative corpus only teaches the task. A result on it is not a registered evaluation, "
    "and does not show that one memory design is better than another.",
    "The oracle and baseline tables describe a corpus. No model or person earned those scores.",
    f"An arm labelled {MECHANISM_NOT_TESTED} tells nothing about a holographic field.",
    "In a labelled corpus every record carries its exact type, scope and time, and on a generated one a filter "
    "that keeps the latest note on each premise reaches the ceiling. "
    "So labelled corpora rank readers, and not memories.",
    "The phrasings of generated threads are public, so a program that is written against them can solve a thread "
    "without being a useful memory.",
    f"An arm labelled {CEILING} is made from the key. It shows what a reader can do when memory is perfect.",
    "A memory that gives text is judged on that text. One that only points at messages gets credit for the originals.",
    "A memory's sources are its own claim. One that names none can earn right actions, but no fully right answer.",
    "A model that errs by chance makes a memory's rewording look at fault by chance. "
    "Read that count beside the reverse one.",
    "A citation shows what a reader pointed to, not why the reader decided.",
    "The policies are invented, so results do not transfer to professional judgment or to real systems.",
)


def instructions_text(style: Style = "labelled") -> str:
    """Return the instructions as plain text, for a model. `style` is that of the corpus: "labelled" or "thread"."""
    sections = [
        "\n".join([f"## {title}", *(f"- {line}" for line in lines)]) for title, lines in SECTIONS[style].items()
    ]
    return "\n\n".join([*sections, ANSWER_FORM])


def with_the_question(public: PublicHistory, packet: Packet) -> list[str]:
    """Return the extra sentences that go with the question, for a thread or a packet in a memory's own words."""
    sentences = [_ABOUT_ITEMS] if packet.items else []
    if isinstance(public, ThreadHistory):
        options, premises = (
            [f"{key} ({name})" for key, name in form.items()] for form in (public.options, public.premises)
        )
    elif packet.items:
        options, premises = list(packet.form_options), list(packet.form_premises)
    else:
        return []
    return [
        *sentences,
        f"The option ids are {', '.join(options) or 'not given'}.",
        f"The premise ids are {', '.join(premises) or 'not given'}.",
    ]
