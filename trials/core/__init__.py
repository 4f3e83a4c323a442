"""The decision revision task as pure functions on frozen values. The names in `__all__` are public."""

from trials.core.errors import InputError
from trials.core.evaluation import Evaluation, build_prompt, evaluate, explain
from trials.core.memory.arm import Arm, fill
from trials.core.memory.built_in import ARMS, build_packet
from trials.core.memory.interface import Item, Memory, Question, Turn
from trials.core.memory.packet import Packet, packet_of
from trials.core.reports.explanation import Explanation
from trials.core.tasks.revision.checks.tally import check_corpus
from trials.core.tasks.revision.corpus import Corpus, History
from trials.core.tasks.revision.files.corpus import illustrative_corpus
from trials.core.tasks.revision.instructions import instructions_text
from trials.core.tasks.revision.reference import load_corpus
from trials.core.tasks.revision.scorer import Score, score_answer

__all__ = [
    "ARMS",
    "Arm",
    "Corpus",
    "Evaluation",
    "Explanation",
    "History",
    "InputError",
    "Item",
    "Memory",
    "Packet",
    "Question",
    "Score",
    "Turn",
    "build_packet",
    "build_prompt",
    "check_corpus",
    "evaluate",
    "explain",
    "fill",
    "illustrative_corpus",
    "instructions_text",
    "load_corpus",
    "packet_of",
    "score_answer",
]
