"""The memory that a tenant needs for a device, and the delay that it adds to a call.

python -m benchmarks.tenant [--quick] [--only unread|one|nodes|kill]
"""

import argparse
import asyncio
import json
import os
import random
import socket
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.fleet import Fleet, Login, enrol, milliseconds, spread
from benchmarks.nodes import appends_with_a_kill, three_nodes
from harness.tenant import Agent, RunningTenant


def time_calls(url: str, logins: list[Login], count: int) -> list[float]:
    """Milliseconds for calls to devices picked at random."""
    agent, choose = Agent(url, ""), random.Random(1).choice
    calls = []
    for _ in range(count):
        agent.http.headers["Authorization"] = f"Bearer {choose(logins).agent_key}"
        calls.append(milliseconds(lambda: agent.call("read_file", path="Quality/notes.txt")))
    return calls


def time_bare_requests(url: str, count: int) -> list[float]:
    http = Agent(url, "unused").http
    return [milliseconds(lambda: http.get("/.well-known/oauth-authorization-server")) for _ in range(count)]


async def measure(tenant: RunningTenant, logins: list[Login], calls: int, idle_s: float) -> dict[str, str]:
    process = psutil.Process(tenant.pid)
    async with Fleet(tenant.url) as fleet:
        await fleet.add(logins[0])
        await asyncio.to_thread(time_calls, tenant.url, logins[:1], 50)  # loads what loads on first use
        alone = await asyncio.to_thread(time_calls, tenant.url, logins[:1], calls)
        empty, start = process.memory_info().rss, time.perf_counter()
        await asyncio.gather(*map(fleet.add, logins[1:]))
        connecting_s, busy_s = time.perf_counter() - start, sum(process.cpu_times()[:2])
        await asyncio.sleep(idle_s)
        idle_share = (sum(process.cpu_times()[:2]) - busy_s) / idle_s
        full = process.memory_info().rss
        busy_s = sum(process.cpu_times()[:2])
        crowded = await asyncio.to_thread(time_calls, tenant.url, logins, calls)
        call_ms = (sum(process.cpu_times()[:2]) - busy_s) / calls * 1000
        bare = await asyncio.to_thread(time_bare_requests, tenant.url, calls)
        held = sum(each.close_code is None for each in fleet.sockets)
    return {
        "Devices still connected at the end": f"{held:,} of {len(logins):,}",
        "Connecting them all": f"{connecting_s:.1f} s",
        "Memory with one device": f"{empty / 2**20:.0f} MiB",
        "Memory with all": f"{full / 2**20:.0f} MiB",
        "Memory a device": f"{(full - empty) / (len(logins) - 1) / 1024:.0f} KiB",
        "Processor while all are idle": f"{idle_share:.0%} of a core",
        "A 1 KiB read, one device connected": spread(alone),
        "A 1 KiB read, all connected": spread(crowded),
        "For scale: a bare HTTP request to it": spread(bare),
        "Processor time for a call": f"{call_ms:.1f} ms",
    }


def one_process(scratch: Path, quick: bool) -> dict[str, str]:
    devices, calls, idle_s = (50, 50, 1) if quick else (2000, 1000, 30)
    logins = enrol(scratch / "data", devices)
    with RunningTenant(scratch / "data") as tenant:
        return asyncio.run(measure(tenant, logins, calls, idle_s))


def unread_replies(scratch: Path, quick: bool) -> dict[str, str]:
    (login,), count = enrol(scratch / "data", 1), 10 if quick else 80
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read_file"}})
    request = (
        f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {login.agent_key}\r\n"
        "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    )

    async def flood(tenant: RunningTenant) -> dict[str, str]:
        process = psutil.Process(tenant.pid)
        # A result carries its text twice.
        async with Fleet(tenant.url, reply_bytes=4_000_000) as fleet:
            await fleet.add(login)
            most = before = process.memory_info().rss
            for _ in range(count):
                client = fleet.enter_context(socket.create_connection(("127.0.0.1", tenant.port)))
                client.sendall(request.encode())
            while fleet.replies < count:
                await asyncio.sleep(0.01)
                most = max(most, process.memory_info().rss)
        return {
            "Replies": str(count),
            "Memory": f"{before / 2**20:.0f} MiB, then {most / 2**20:.0f} MiB at most",
        }

    with RunningTenant(scratch / "data") as tenant:
        return asyncio.run(flood(tenant))


PARTS = {
    "unread": ("Replies of 8 MB that the client never reads", unread_replies),
    "one": ("One process on SQLite", one_process),
    "nodes": ("Three nodes on PostgreSQL and Valkey", three_nodes),
    "kill": ("A node is killed during appends to a real Runtime", appends_with_a_kill),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tens of devices instead of thousands")
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    for title, part in [PARTS[arguments.only]] if arguments.only else PARTS.values():
        with tempfile.TemporaryDirectory() as scratch:
            figures = part(Path(scratch).resolve(), arguments.quick)
        figures["Load average, 5 minutes"] = f"{os.getloadavg()[1]:.1f} on {os.cpu_count()} cores"
        print(f"\n| {title} | |\n|---|---|")
        for name, figure in figures.items():
            print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
