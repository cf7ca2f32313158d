"""Lends the official MCP client to the tests, which talk to it in JSON Lines.

Usage: mcp_client.py auto|legacy forms|no-forms CTL_ARGUMENT...

It prints the tools, then takes lists of calls. It makes those of a list at once, and prints their
results. In between it may print a question, to which the next line is the answer.
"""

import json
import os
import sys
from typing import Any

import anyio
from anyio.to_thread import run_sync
from mcp import Client, StdioServerParameters, types
from mcp.client.session import ClientRequestContext


def say(message: object) -> None:
    print(json.dumps(message), flush=True)


async def listen() -> Any:
    line = await run_sync(sys.stdin.readline)
    return json.loads(line) if line else None


async def ask(
    context: ClientRequestContext, params: types.ElicitRequestParams
) -> types.ElicitResult:
    say({"question": params.model_dump(mode="json", by_alias=True)})
    return types.ElicitResult.model_validate(await listen())


async def make(client: Client, call: dict[str, Any]) -> None:
    """Adds the result and the progress to `call`. With `cancel`, the first progress ends it."""
    call["progress"] = []
    with anyio.CancelScope() as scope:

        async def note(progress: float, total: float | None, message: str | None) -> None:
            call["progress"].append([progress, total])
            if call.get("cancel"):
                scope.cancel()

        result = await client.call_tool(call["name"], call["arguments"], progress_callback=note)
        call["result"] = result.model_dump(mode="json", by_alias=True)


async def main() -> None:
    mode, forms, *arguments = sys.argv[1:]
    server = StdioServerParameters(command="ctl", args=arguments, env=dict(os.environ))
    callback = ask if forms == "forms" else None
    async with Client(server, mode=mode, elicitation_callback=callback) as client:
        tools = (await client.list_tools()).tools
        listed = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]
        say({"tools": listed, "version": client.protocol_version})
        while calls := await listen():
            async with anyio.create_task_group() as tasks:
                for call in calls:
                    tasks.start_soon(make, client, call)
            say({"calls": calls})


anyio.run(main)
