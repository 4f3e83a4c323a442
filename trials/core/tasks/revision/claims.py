"""The labels and limits that go wherever results go."""

from trials.core.memory.arm import CEILING, MECHANISM_NOT_TESTED

ILLUSTRATIVE_FIXTURE = "ILLUSTRATIVE_FIXTURE"
AUTHORED = "AUTHORED"
GENERATED = "GENERATED"
PROPOSED_EVALUATION_STATUS = "DESIGN"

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
