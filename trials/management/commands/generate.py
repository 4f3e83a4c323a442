from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from trials.core.errors import InputError
from trials.core.formats.chat_logs import load_chat
from trials.core.formats.text import Unstated
from trials.core.memory.history import Style
from trials.core.tasks.revision.generator import evaluation
from trials.core.tasks.revision.generator.threads.background import DEFAULT_SHARE, Chat
from trials.management.base import BenchCommand, save_corpus


class Command(BenchCommand):
    help = "Write a new evaluation corpus. The file holds every key, so keep it from readers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--name", required=True)
        parser.add_argument("--out", metavar="FILE", required=True, help="a file, or - for standard output")
        parser.add_argument("--families", type=int, default=evaluation.DEFAULT_FAMILIES, help="default: %(default)s")
        parser.add_argument(
            "--style",
            choices=evaluation.SIZES,
            default="labelled",
            help="thread to compare memories, or labelled to compare readers (default: %(default)s)",
        )
        parser.add_argument(
            "--messages",
            type=int,
            default=Unstated(evaluation.SIZES["labelled"].default),
            help="in each history or thread (default: 400, or 2,000 for threads)",
        )
        parser.add_argument(
            "--level",
            choices=evaluation.LEVEL_CHOICES,
            default=evaluation.MIXED,
            help="which obstacles threads have (default: %(default)s, where the families take the levels in turn)",
        )
        parser.add_argument(
            "--background",
            metavar="PATH",
            type=Path,
            help="your own chat, to weave through threads: a Slack export, JSON Lines, CSV or IRC logs",
        )
        parser.add_argument(
            "--background-share", metavar="SHARE", type=float, help=f"of each thread (default: {DEFAULT_SHARE})"
        )
        parser.add_argument("--seed", help="any text. It gives every key (default: secret and random)")

    def handle(
        self, *args: Any, name: str, out: str, families: int, style: Style, seed: str | None, **options: Any
    ) -> None:
        if seed is not None and not seed.strip():
            raise InputError("--seed is empty. Leave it out for a secret one.")
        messages = None if isinstance(options["messages"], Unstated) else options["messages"]
        path, share = options["background"], options["background_share"]
        if path is None and share is not None:
            raise InputError("--background-share needs --background.")
        chat = Chat(load_chat(path), DEFAULT_SHARE if share is None else share) if path else None
        corpus = evaluation.generate_corpus(
            name, families, messages, seed, style=style, level=options["level"], chat=chat
        )
        save_corpus(corpus, out, self.note)
        on_threads = style == "thread"
        size = f"{f'on {2 * families:,} threads ' * on_threads}of {len(corpus.histories[0].public.messages):,} messages"
        version = evaluation.THREAD_GENERATOR_VERSION if on_threads else evaluation.GENERATOR_VERSION
        self.note(
            f"Wrote {len(corpus.histories):,} histories {size}, status {corpus.status}, "
            f"by version {version} of the {'thread ' * on_threads}generator."
        )
