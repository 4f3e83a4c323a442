"""JSON Schemas of the file formats, derived from the types that read them."""

from typing import Any, get_args

import msgspec

from trials.core.memory.history import MessageType
from trials.core.reports.run_bundle import RunCover
from trials.core.reports.study.bundle import Cover
from trials.core.studies.protocol import StudyProtocol
from trials.core.tasks.recall.conversations.files import SuiteFile
from trials.core.tasks.recall.suite import Suite
from trials.core.tasks.registry import sweep_of_any_task
from trials.core.tasks.revision.answer import Answer
from trials.core.tasks.revision.files.answers import AnswerLine, PacketLine
from trials.core.tasks.revision.files.corpus import CorpusFile, ThreadCorpusFile

FORMATS = {
    "corpus": CorpusFile,
    "thread-corpus": ThreadCorpusFile,
    "answer": Answer,
    "answer-line": AnswerLine,
    "packet-line": PacketLine,
    "study": StudyProtocol,
    "bundle": Cover,
    "run-bundle": RunCover,
    "run": sweep_of_any_task("RunProtocol"),
    "suite": Suite,
    "conversation-suite": SuiteFile,
}


def json_schema(name: str) -> dict[str, Any]:
    schema = msgspec.json.schema(FORMATS[name])
    if name == "corpus":
        _narrow_to_labelled(schema["$defs"])
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _narrow_to_labelled(definitions: dict[str, Any]) -> None:
    """Remove the thread-only fields. Both styles share these types, and `structure_faults` tells them apart."""
    message = definitions["Message"]
    del message["properties"]["speaker"], message["properties"]["date"]
    message["properties"]["type"] = {"enum": sorted(get_args(MessageType))}
    message["required"] = ["type", "text"]
    del definitions["Sealed"]["properties"]["records"], definitions["Label"]
