"""A client of any memory that serves the Model Context Protocol. The settings say which tool does what."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import jmespath
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from trials.adapters.calls import (
    COMMON_CLIENT_ERRORS,
    as_service_error,
    result_within,
    secret_of,
    storable,
    trusted_certificates,
    without_secret,
)
from trials.core.errors import InputError, ServiceError, as_question_marks, quoted
from trials.core.memory.interface import Item, Question, Turn
from trials.core.memory.items import Quotations, moment_of_turn
from trials.core.runs.memory_kinds import FROM_ENVIRONMENT, MARK, TOOL_MARKS, MemorySettings, ToolCall
from trials.core.runs.outside_memory import OutsideMemory, in_batches

_GUARD = Path(__file__).with_name("guard.py")
_LAST_WORDS_BYTES = 300
_MAX_TOOL_PAGES = 100
_KINDS: dict[int, Any] = {types.CONNECTION_CLOSED: "connection", types.REQUEST_TIMEOUT: "timeout"}

# The package logs a traceback for each failure that it also raises.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


def _filled(value: Any, marks: Mapping[str, str]) -> Any:
    """Put the marks' values into every string, in one pass, so that a value is never read for marks itself."""
    if isinstance(value, dict):
        return {key: _filled(member, marks) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(member, marks) for member in value]
    return MARK.sub(lambda mark: as_question_marks(marks[mark[1]]), value) if isinstance(value, str) else value


def _folder_of(space: str) -> Path:
    return Path(tempfile.gettempdir(), space)


def _secrets_of(settings: MemorySettings) -> dict[str, str]:
    """Return the values that `env` takes from the bench's own environment, by name."""
    stated = (settings.env or {}).items()
    variables = {
        name: text.removeprefix(FROM_ENVIRONMENT) for name, text in stated if text.startswith(FROM_ENVIRONMENT)
    }
    for variable in (variable for variable in variables.values() if variable not in os.environ):
        raise InputError(f"The environment variable {variable} is not set.")
    return {name: os.environ[variable] for name, variable in variables.items()}


class _Session:
    """One space's connection to the server. With a command, it has a process and a folder of its own."""

    def __init__(self, portal: BlockingPortal, settings: MemorySettings, space: str) -> None:
        self._portal = portal
        self._settings = settings
        self._marks = {"space": space, "folder": str(_folder_of(space))}
        self._secrets = [*_secrets_of(settings).values(), secret_of(settings)]
        self._exits = ExitStack()
        self._log = self._exits.enter_context(tempfile.TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        try:
            self._client = self._exits.enter_context(portal.wrap_async_context_manager(self._connected()))
            self._require_tools(self._wait_for(self._listed_tools))
        except Exception as error:
            failure = self._failure(error)
            self.close()
            raise failure from None

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        settings = self._settings
        async with AsyncExitStack() as stack:
            if settings.command:
                transport = stdio_client(self._guarded(*_filled(settings.command, self._marks)), self._log)
            else:
                headers = {"Authorization": f"Bearer {secret}"} if (secret := secret_of(settings)) else {}
                options: dict[str, Any] = {"timeout": settings.timeout, "verify": trusted_certificates()}
                http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, trust_env=False, **options))
                transport = streamable_http_client(str(settings.base_url), http_client=http)
            yield await stack.enter_async_context(Client(transport, read_timeout_seconds=settings.timeout))

    def _guarded(self, program: str, *arguments: str) -> StdioServerParameters:
        env = _filled(self._settings.env or {}, self._marks) | _secrets_of(self._settings)
        if (found := shutil.which(program, path=env.get("PATH"))) is None:
            raise ServiceError("rejected", f"There is no program {quoted(program)}.")
        folder = self._marks["folder"]
        Path(folder).mkdir(mode=0o700)
        line = ["-I", "-S", str(_GUARD), str(os.getpid()), folder, str(Path(found).absolute()), *arguments]
        return StdioServerParameters(command=sys.executable, args=line, env=env)

    async def _listed_tools(self) -> dict[str, Any]:
        """Return each tool's schema, by name."""
        schemas: dict[str, Any] = {}
        cursor = None
        for _ in range(_MAX_TOOL_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            schemas |= {tool.name: tool.input_schema for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
        return schemas

    def _require_tools(self, schemas: Mapping[str, Any]) -> None:
        for key in (key for key in TOOL_MARKS if getattr(self._settings, key)):
            if problem := _mismatch(getattr(self._settings, key), schemas):
                tools = "\n".join(f"  {name}({_arguments_of(schema)})" for name, schema in schemas.items())
                raise ServiceError("rejected", self.redacted(f"{key}: {problem} The server's tools are:\n{tools}"))

    def call(self, tool: ToolCall, **marks: str) -> types.CallToolResult:
        try:
            reply = self._wait_for(self._client.call_tool, tool.name, _filled(tool.arguments, self._marks | marks))
        except Exception as error:
            raise self._failure(error) from None
        if reply.is_error:
            raise ServiceError("server_error", self.said(f"{tool.name} failed.", reply))
        return reply  # type: ignore[no-any-return]

    def _wait_for(self, call: Any, *arguments: Any) -> Any:
        return result_within(self._portal.start_task_soon(call, *arguments), self._settings.timeout)

    def said(self, opening: str, reply: types.CallToolResult) -> str:
        return storable(self.redacted(" ".join([opening, "It said:", *_texts_of(reply)])), None)

    def redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = without_secret(text, secret)
        return text

    def _failure(self, error: BaseException) -> ServiceError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, MCPError):
            error = ServiceError(_KINDS.get(error.code, "server_error"), f"{error.error.message}.")
        try:
            with as_service_error(None, COMMON_CLIENT_ERRORS):
                raise error
        except ServiceError as failure:
            size = os.fstat(self._log.fileno()).st_size
            last_words = os.pread(self._log.fileno(), 4096, max(0, size - 4096)).decode(errors="replace").strip()
            shown = storable(self.redacted(last_words)[-_LAST_WORDS_BYTES:], None)
            ending = f" Its output ended: {shown}" if shown and failure.kind in ("connection", "timeout") else ""
            return ServiceError(failure.kind, self.redacted(str(failure)) + ending)

    def close(self) -> None:
        with suppress(Exception):  # A server that has died or hung has nothing more to say.
            self._exits.close()
        if self._settings.command:
            shutil.rmtree(self._marks["folder"], ignore_errors=True)


def _mismatch(tool: ToolCall, schemas: Mapping[str, Any]) -> str | None:
    if (schema := schemas.get(tool.name)) is None:
        return f"there is no tool {quoted(tool.name)}."
    known = schema.get("properties") or tool.arguments
    unknown = [name for name in tool.arguments if name not in known and not schema.get("additionalProperties")]
    lacking = [name for name in schema.get("required") or () if name not in tool.arguments]
    if unknown:
        return f"{tool.name} has no argument {quoted(unknown[0])}."
    return f"{tool.name} needs the argument {quoted(lacking[0])}." if lacking else None


def _arguments_of(schema: Mapping[str, Any]) -> str:
    """List a tool's arguments, with each optional one in square brackets."""
    required = schema.get("required") or ()
    return ", ".join(name if name in required else f"[{name}]" for name in schema.get("properties") or ())


def _texts_of(reply: types.CallToolResult) -> list[str]:
    return [block.text for block in reply.content if isinstance(block, types.TextContent)]


class McpMemory(OutsideMemory):
    is_elsewhere = True

    def __init__(self, settings: MemorySettings) -> None:
        super().__init__()
        _secrets_of(settings)
        secret_of(settings)
        self._settings = settings
        self._items = settings.items and jmespath.compile(settings.items)
        self._exits = ExitStack()
        self._portal = self._exits.enter_context(start_blocking_portal())
        self._sessions: dict[str, _Session] = {}
        self._quotations: dict[str, Quotations] = {}

    def batches(self, turns: Sequence[Turn]) -> list[Sequence[Turn]]:
        return in_batches(turns, self._settings.batch or 1)

    def add(self, space: str, turns: Sequence[Turn]) -> None:
        session = self._session(space)
        assert self._settings.add_tool
        for batch in self._unsent(space, [turn for turn in turns if turn.line.strip()], self._settings.batch or 1):
            self._using(space).calls += 1
            moment = moment_of_turn(batch[0])
            text = "\n".join(turn.line for turn in batch)
            try:
                session.call(
                    self._settings.add_tool, text=text, key=batch[0].key, date=str(moment.date() if moment else "")
                )
            except ServiceError as error:
                # The turn may be stored all the same. A program starts afresh, but a server might get it twice.
                if error.kind in ("timeout", "connection"):
                    error.is_final = not self._settings.command
                    self._sessions.pop(space).close()
                    self._sent[space] = 0
                raise
        self._quotations[space] = Quotations(turns)

    def search(self, space: str, question: Question, word_cap: int) -> list[Item]:
        self._using(space).calls += 1
        session = self._sessions[space]
        assert self._settings.search_tool
        reply = session.call(self._settings.search_tool, query=question.text)
        texts: Any = _texts_of(reply)
        if self._items:
            with as_service_error(None):
                texts = self._items.search(reply.structured_content)
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise ServiceError("bad_reply", session.said("items finds no list of texts in its reply.", reply))
        return [self._quotations[space].item(session.redacted(text)) for text in texts]

    def delete(self, space: str) -> None:
        settings = self._settings
        self._forget(space)
        self._quotations.pop(space, None)
        try:
            # A program is never started just for this. Its folder goes anyway.
            if settings.delete_tool and (space in self._sessions or not settings.command):
                self._session(space).call(settings.delete_tool)
        finally:
            if session := self._sessions.pop(space, None):
                session.close()
            if settings.command:
                shutil.rmtree(_folder_of(space), ignore_errors=True)

    def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()
        self._exits.close()

    def _session(self, space: str) -> _Session:
        if space not in self._sessions:
            self._sessions[space] = _Session(self._portal, self._settings, space)
        return self._sessions[space]
