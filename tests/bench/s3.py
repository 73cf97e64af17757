"""MinIO on loopback, and a relay in front of it that delays every request. Run as a script, this is the relay."""

import asyncio
import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from tables import ROOT

KEY, SECRET = "benchmark", "benchmark-secret"


def minio_program() -> str:
    installed = ROOT / "minio" / "bin" / "minio"
    if found := shutil.which("minio") or shutil.which(installed):
        return str(found)
    if not shutil.which("micromamba"):
        sys.exit("The S3 scenarios need `minio` on PATH, or `micromamba` to install it with.")
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", ROOT / "minio", "-c", "conda-forge", "minio-server"], check=True
    )
    return str(installed)


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def running(command: list[str], port: int) -> Iterator[int]:
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    with subprocess.Popen(
        command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(300):
                with contextlib.suppress(OSError):
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/minio/health/cluster", timeout=5)
                    break
                time.sleep(0.1)
            else:
                sys.exit(f"{command[0]} did not come up")
            yield port
        finally:
            server.terminate()


def minio(folder: Path) -> contextlib.AbstractContextManager[int]:
    port = unused_port()
    return running([minio_program(), "server", f"--address=127.0.0.1:{port}", str(folder)], port)


def delayed(upstream: int, seconds: float) -> contextlib.AbstractContextManager[int]:
    port = unused_port()
    return running([sys.executable, __file__, str(port), str(upstream), str(seconds)], port)


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    """Holds back the first bytes of each request, which a client sends only once the last reply is in."""
    with contextlib.suppress(ConnectionError), contextlib.closing(writer):
        while data := await reader.read(1 << 20):
            if delay and data.startswith((b"GET /", b"PUT /", b"POST /", b"HEAD /", b"DELETE /")):
                await asyncio.sleep(delay)
            writer.write(data)
            await writer.drain()


async def relay(port: int, upstream: int, delay: float) -> None:
    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", upstream)
        await asyncio.gather(carry(from_client, to_server, delay), carry(from_server, to_client, 0))

    await (await asyncio.start_server(connect, "127.0.0.1", port, backlog=512)).serve_forever()


if __name__ == "__main__":
    asyncio.run(relay(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
