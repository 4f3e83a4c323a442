"""JSON Schemas of the file formats, derived from the types that read them."""

from typing import Any

import msgspec

from trials.core.reports.run.report import RunCover
from trials.core.reports.study.bundle import Cover
from trials.core.studies.protocol import StudyProtocol
from trials.core.tasks.recall.suite import Suite
from trials.core.tasks.registry import protocol_of_any_task
from trials.core.tasks.revision.answer import Answer
from trials.core.tasks.revision.files.answers import AnswerLine
from trials.core.tasks.revision.files.corpus import CorpusFile
from trials.core.tasks.revision.files.packets import PacketLine

FORMATS = {
    "corpus": CorpusFile,
    "answer": Answer,
    "answer-line": AnswerLine,
    "packet-line": PacketLine,
    "study": StudyProtocol,
    "bundle": Cover,
    "run-bundle": RunCover,
    "run": protocol_of_any_task(),
    "suite": Suite,
}


def json_schema(name: str) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(FORMATS[name])}
