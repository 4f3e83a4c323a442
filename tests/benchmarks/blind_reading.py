"""Packets for a blind reading of generated threads, and the score of the answers.

python -m tests.benchmarks.blind_reading write SEED FOLDER
python -m tests.benchmarks.blind_reading score SEED FOLDER
python -m tests.benchmarks.blind_reading sample SEED FOLDER

Give a reader the folder, and not the seed. The answer to NN.txt goes in NN.json. `sample` writes 300 messages,
for a reader who marks those that sound unnatural.
"""

import sys
from pathlib import Path

from trials.core import fill, instructions_text, score_answer
from trials.core.memory.packet import packet_at, positions_of, render
from trials.core.tasks.revision.generator.domains import Dice
from trials.core.tasks.revision.generator.evaluation import generate_corpus
from trials.core.tasks.revision.task import RevisionTask

HISTORIES = 40
WORDS = 3000
REPLY_WITHIN = 8
KINDS = ("cc", "we", "se", "vt")


def readings(seed):
    """One history of each family, ten of each level and of each kind.

    Its packet has every labelled message with its context, and others at random.
    """
    dice = Dice(seed, "blind reading")
    histories = generate_corpus("blind", HISTORIES, seed=seed, style="thread").histories
    for number in range(HISTORIES):
        family = histories[8 * number : 8 * number + 8]
        pair = [history for history in family if history.kind == KINDS[(number + number // 4) % 4]]
        history = dice.pick(pair)
        public = history.public
        labelled = positions_of(public, history.sealed.labelled_with_context())
        projects = [decision.project for decision in public.decisions]
        # A reply that came without its question could be taken for the answer to another.
        asks = ["?" in message.text for message in public.messages]
        others = [p for p in range(REPLY_WITHIN, len(asks)) if not any(asks[p - REPLY_WITHIN : p + 1])]
        near = [p for p in others if any(project in public.messages[p].text for project in projects)]
        wanted = dice.shuffled(dice.shuffled(near)[:30] + dice.shuffled(others)[:60])
        yield f"{number + 1:02}", history, packet_at(public, fill(public, wanted, WORDS, labelled))


def write(seed, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "instructions.txt").write_text(instructions_text("thread"))
    for name, history, packet in readings(seed):
        prompt = RevisionTask().prompt(history.public, packet)
        (folder / f"{name}.txt").write_text("\n".join([prompt.question, "", *prompt.evidence, ""]))


def score(seed, folder):
    grounded = 0
    for name, history, packet in readings(seed):
        result = score_answer(history, packet, (folder / f"{name}.json").read_text())
        grounded += result.primary
        if not result.primary:
            sys.stdout.write(f"{name}: {result.format_error or result.decisions}\nThe key: {history.sealed.key}\n")
    sys.stdout.write(f"{grounded} of {HISTORIES} grounded\n")


def sample(seed, folder):
    folder.mkdir(parents=True, exist_ok=True)
    dice = Dice(seed, "sample")
    lines = []
    for history in generate_corpus("sample", 15, seed=seed, style="thread").histories[::8]:
        start = dice.between(0, len(history.public.messages) - 20)
        lines += [*map(render, history.public.messages[start : start + 20]), ""]
    (folder / "messages.txt").write_text("\n".join(lines))


if __name__ == "__main__":
    {"write": write, "score": score, "sample": sample}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
