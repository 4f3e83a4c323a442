"""The one text that tells people and models how to answer. Nobody is graded on a rule that is not here."""

from trials.core.memory.packet import Packet

# Raise this with any change to the wording: a protocol locks the version that its readers saw.
INSTRUCTIONS_VERSION = 1

ANSWER_FORM = """\
{"decisions": [
  {"decision_id": "…", "action": "RETAIN, REVISE or DEFER", "selected_option_id": "… or null",
   "decisive_premise_ids": ["…"], "unresolved_premise_ids": ["…"], "evidence_ids": ["…"]}
]}"""

SECTIONS: dict[str, tuple[str, ...]] = {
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


def instructions_text() -> str:
    """The instructions as plain text, for a model."""
    sections = ["\n".join([f"## {title}", *(f"- {line}" for line in lines)]) for title, lines in SECTIONS.items()]
    return "\n\n".join([*sections, ANSWER_FORM])


def about_items(packet: Packet) -> list[str]:
    """What goes with the question when the packet is in a memory's own words."""
    if not packet.items:
        return []
    return [
        "You get what a memory system kept of the history, in its own words, and not the messages themselves. "
        "The ids in square brackets are those of the records that an item came from. Cite no other.",
        f"The option ids are {', '.join(packet.form_options) or 'not given'}.",
        f"The premise ids are {', '.join(packet.form_premises) or 'not given'}.",
    ]
