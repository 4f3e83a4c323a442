"""The recall suites that the bench holds."""

from trials.core.errors import InputError, quoted, suggestion
from trials.core.formats import jsontext
from trials.core.memory.interface import Turn
from trials.core.tasks.recall.conversations.assembly import turns_in
from trials.core.tasks.recall.conversations.longmemeval import as_its_authors_score_it
from trials.core.tasks.recall.conversations.suite import ConversationSuite
from trials.core.tasks.recall.protocol import BUILTIN_SUITE
from trials.core.tasks.recall.suite import Suite
from trials.core.tasks.recall.suite_files import builtin_suite
from trials.errors import NotFoundError
from trials.models import RecallSuite, Transcript


def suite_names() -> list[str]:
    return [BUILTIN_SUITE, *RecallSuite.objects.filter(retired_at=None).values_list("name", flat=True)]


def of_conversations() -> list[str]:
    return list(RecallSuite.objects.exclude(conversation_count=None).values_list("name", flat=True))


def usable_suite(name: str) -> Suite | ConversationSuite:
    suite = stored_suite(name)
    if name not in suite_names():
        raise InputError(f"The suite {quoted(name)} is retired. An author can restore it in the admin site.")
    return suite


def turns_of(transcript_hash: str) -> list[Turn]:
    return turns_in(transcript_hash, bytes(Transcript.objects.get(pk=transcript_hash).packed))


def stored_suite(name: str) -> Suite | ConversationSuite:
    if name == BUILTIN_SUITE:
        return builtin_suite()
    row = RecallSuite.objects.filter(name=name).first() if name.isprintable() else None
    if row is None:
        raise NotFoundError(f"There is no stored suite {quoted(name)}.{suggestion(name, suite_names())}")
    if row.conversation_count is None:
        return jsontext.decode(row.json, Suite)
    return as_its_authors_score_it(jsontext.decode(row.json, ConversationSuite))


def suite_notices(name: str) -> list[str]:
    return RecallSuite.objects.filter(name=name).values_list("notices", flat=True).first() or []
