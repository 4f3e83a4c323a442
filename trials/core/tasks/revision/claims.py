"""The labels and limits that go wherever results go."""

from trials.core.memory.arm import MECHANISM_NOT_TESTED

ILLUSTRATIVE_FIXTURE = "ILLUSTRATIVE_FIXTURE"
AUTHORED = "AUTHORED"
GENERATED = "GENERATED"
PROPOSED_EVALUATION_STATUS = "DESIGN"

LIMITS = (
    "The illustrative corpus teaches the task. Its results are not a registered evaluation, "
    "and do not show that one memory design is better than another.",
    "The oracle and baseline tables describe a corpus. No model or person earned those scores.",
    f"An arm labelled {MECHANISM_NOT_TESTED} tells nothing about a holographic field.",
    "Every record carries its exact type, scope and time, which favours a memory that filters by them.",
    "A memory that gives text is judged on that text. One that only points at messages gets credit for the originals.",
    "A memory's sources are its own claim. One that names none can earn pair_correct, but never primary.",
    "A model that errs by chance earns the cause rewriting by chance. Read that count beside the reverse one.",
    "A citation shows what a reader pointed to, not why the reader decided.",
    "The policies are invented, so results do not transfer to professional judgment or to real systems.",
)
