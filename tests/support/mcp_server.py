"""A small memory over MCP, in which faults can be staged. It finds the notes that share a word with the query.

By default it serves its standard streams, with no library, so that it starts at once. Given a port, it serves
streamable HTTP with the official package.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

NOTES = {}
TOOLS = {"keep": ["text", "space"], "find": ["query", "space"], "forget": ["space"]}


def settings(**changes):
    return {
        "kind": "mcp",
        "command": [sys.executable, "-I", "-S", __file__],
        "add_tool": {"name": "keep", "arguments": {"text": "{text}", "space": "{space}"}},
        "search_tool": {"name": "find", "arguments": {"query": "{query}", "space": "{space}"}},
        "items": "result",
        "retries": 0,
    } | changes


def keep(text: str, space: str) -> list[str]:
    NOTES.setdefault(space, []).append(text)
    return []


def find(query: str, space: str) -> list[str]:
    if query == "environment":
        return [json.dumps({"variables": dict(os.environ), "folder": str(Path.cwd()), "files": os.listdir()})]  # noqa: PTH208
    if query == "spaces":
        return list(NOTES)
    words = set(query.lower().split())
    return [note for note in NOTES.get(space, ()) if words & set(note.lower().split())]


def forget(space: str) -> list[str]:
    NOTES.pop(space, None)
    return []


def called(name, arguments):
    """The file that FAULT names, if it exists, holds a tool's name and what then goes wrong in it."""
    path = Path(os.environ.get("FAULT", "no such file"))
    tool, _, fault = path.read_text().partition(" ") if path.exists() else ("", "", "")
    fault = fault if tool == name else ""
    if fault == "dies":
        sys.exit("Out of memory.")
    if fault == "hangs":
        subprocess.Popen(["sleep", "600"])
        path.with_suffix(".seen").touch()
        time.sleep(600)
    if fault:
        return {"content": [{"type": "text", "text": "# Search Failed"}], "isError": fault == "errs"}
    found = globals()[name](**arguments)
    return {"content": [{"type": "text", "text": text} for text in found], "structuredContent": {"result": found}}


def reply_to(method, parameters):
    if method == "initialize":
        server = {"name": "notes", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}}
    if method == "tools/list":
        schemas = {
            name: {"type": "object", "properties": {one: {"type": "string"} for one in own}, "required": own}
            for name, own in TOOLS.items()
        }
        return {"result": {"tools": [{"name": name, "inputSchema": schema} for name, schema in schemas.items()]}}
    if method == "tools/call":
        return {"result": called(parameters["name"], parameters["arguments"])}
    return {"error": {"code": -32601, "message": "Method not found"}}


def serve_streams():
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            reply = {"jsonrpc": "2.0", "id": request["id"]} | reply_to(request["method"], request.get("params"))
            sys.stdout.write(json.dumps(reply) + "\n")
            sys.stdout.flush()


def serve_http(port):
    from mcp.server import MCPServer

    server = MCPServer("notes", log_level="ERROR")
    for tool in (keep, find, forget):
        server.add_tool(tool)
    server.run("streamable-http", host="127.0.0.1", port=int(port))


if __name__ == "__main__":
    serve_http(sys.argv[1]) if sys.argv[1:] else serve_streams()
