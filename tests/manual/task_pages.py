"""Follows a task page as its reader would: saves each file, types each command, and keeps what was printed."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support import ROOT

TASKS = sorted((ROOT / "docs/tasks").glob("*.md"))
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)
_PORT = "8400"
PAID_PART = "\n## With "  # each page ends with what to do with a real provider


def blocks(text):
    """Each block of code, with the prose since the one before."""
    end = 0
    for block in BLOCK.finditer(text):
        yield text[end : block.start()], block[1], block[2]
        end = block.end()


def files_of(page):
    saved = re.compile(r"[Ss]ave [\w ]+ as `([^`]+)`")
    return {name[1]: code for prose, _, code in blocks(page.read_text()) if (name := saved.search(prose))}


def follow(page, folder, programs=Path(sys.executable).parent):
    """For each output that the page shows: the prose before it, what it shows, and what was printed."""
    environ = {"PATH": f"{programs}{os.pathsep}{os.defpath}", "HOME": str(folder), "PYTHONUNBUFFERED": "1"}
    environ["EARMARK_NO_PRICE_CHECK"] = "1"
    options = {"cwd": folder, "env": environ, "text": True, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    files, outputs, printed = files_of(page), [], ""
    for name, code in files.items():
        (folder / name).write_text(code)
    with ExitStack() as servers:
        for prose, language, code in blocks(page.read_text().partition(PAID_PART)[0]):
            if language == "text":
                outputs.append((prose, code, printed))
            elif language == "sh" and "second terminal" in prose:  # on a free port, in place of the page's
                server = servers.enter_context(
                    subprocess.Popen(["sh", "-c", "exec " + code.replace(_PORT, "0")], **options)
                )
                servers.callback(server.send_signal, signal.SIGTERM)
                port = re.search(r":(\d+)/", server.stdout.readline())[1]
                for name, content in files.items():
                    (folder / name).write_text(content.replace(_PORT, port))
            elif language == "sh":
                done = subprocess.run(["sh", "-ec", code], check=False, timeout=120, **options)
                assert done.returncode == 0, f"{shlex.quote(code)}\n{done.stdout}"
                printed = done.stdout
    return outputs


def steady(text, prose):
    """Without what differs from run to run: digests, dates, and any numbers that the page says will differ."""
    text = re.sub(r"\b[0-9a-f]{64}\b|\d{4}-\d\d-\d\d(T[\d:.]+Z)?", "...", text)
    return " ".join(re.sub(r"\d+(\.\d+)?", "N", text).split()) if "will differ" in prose else text


def with_outputs(page, outputs):
    printed = (new if steady(new, prose) != steady(old, prose) else old for prose, old, new in outputs)
    return BLOCK.sub(lambda block: f"```text\n{next(printed)}```" if block[1] == "text" else block[0], page.read_text())
