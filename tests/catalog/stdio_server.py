"""An MCP server that misbehaves on request. It notes all that it hears.

It lists `tools.json`, two to a page, unless `pages.json` has an answer for each cursor.
"""

import json
import os
import sys
from pathlib import Path

folder = Path(sys.argv[1])


def note(line):
    with (folder / "heard").open("a") as heard:
        heard.write(json.dumps(line) + "\n")


def answer(method, params):
    if method == "initialize":
        info = {"name": "stand-in", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list" and not (folder / "silent").exists():
        if (folder / "pages.json").exists():
            return json.loads((folder / "pages.json").read_text())[params.get("cursor", "first")]
        tools, start = json.loads((folder / "tools.json").read_text()), int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 2)} if tools[start + 2 :] else {}
        return {"result": {"tools": tools[start : start + 2], **more}}
    if method == "tools/call":
        return call(**params.get("arguments", {}))
    return None if method == "tools/list" else {"error": {"code": -32601, "message": "No such method"}}


def call(then="echo", **arguments):
    if then == "exit":
        sys.exit()
    if then == "flood":
        print("a" * 2**21, end="", flush=True, file=getattr(sys, arguments["stream"]))
        return None
    if then == "chatter":
        print(f"{arguments['line']}\n" * arguments["times"], end="", flush=True, file=getattr(sys, arguments["stream"]))
        return {"result": {"content": []}}
    if then == "echo":
        return {"result": {"content": [], "structuredContent": arguments}}
    if then == "environment":
        return {"result": {"content": [], "structuredContent": dict(os.environ)}}
    return None if then == "hang" else then


note({"method": "started", "pid": os.getpid()})
for line in sys.stdin:
    request = json.loads(line)
    note(request)
    if {"id", "method"} <= request.keys() and (body := answer(request["method"], request.get("params") or {})):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
