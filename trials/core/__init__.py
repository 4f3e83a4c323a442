"""The decision revision task as pure functions on frozen values. The names in `__all__` are public."""

from trials.core.arms import ARMS, Arm, build_packet, fill
from trials.core.checks import check_corpus
from trials.core.corpus import Corpus, History
from trials.core.errors import InputError
from trials.core.files.builtin import illustrative_corpus
from trials.core.files.corpus import load_corpus
from trials.core.instructions import instructions_text
from trials.core.packet import Packet, packet_of
from trials.core.score import Score
from trials.core.scoring import score_answer

__all__ = [
    "ARMS",
    "Arm",
    "Corpus",
    "History",
    "InputError",
    "Packet",
    "Score",
    "build_packet",
    "check_corpus",
    "fill",
    "illustrative_corpus",
    "instructions_text",
    "load_corpus",
    "packet_of",
    "score_answer",
]
