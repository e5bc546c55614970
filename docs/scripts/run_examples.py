"""Run the examples of some pages, and paste what they print into those pages.

    python docs/scripts/run_examples.py docs/tutorial.md docs/how-to/*.md

An example is an `sh` or `python` block that is directly followed by a `text` block, which holds its output.
A page's examples run in order, in a temporary folder with the files of examples/write_data.py. Progress lines
are left out of the output, as they are on a terminal once a command has ended.
"""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"```(sh|python)\n((?:(?!```).*\n)+)```\n\n```text\n((?:(?!```).*\n)*)```")
WRITE_DATA = "python examples/write_data.py\ncd demo"
SHOWN_PORT = "8000"


class Terminal:
    """Runs examples as a reader would. It follows `cd`, and keeps a server running for the later examples."""

    def __init__(self, folder: Path, environment: dict[str, str], servers: ExitStack) -> None:
        self.folder, self.servers = folder, servers
        self.last_folder = folder / ".last-folder"
        scripts = Path(sys.executable).parent
        self.environment = environment | {"PATH": f"{scripts}{os.pathsep}{environment['PATH']}"}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = str(listener.getsockname()[1])

    def run(self, language: str, code: str) -> str:
        code = code.replace(f"127.0.0.1:{SHOWN_PORT}", f"127.0.0.1:{self.port}").strip()
        if code.startswith("lengthwise serve"):
            output = self.servers.enter_context(self.serving(f"exec {code} --port {self.port}"))
        elif language == "python":
            output = self.output_of(sys.executable, "-c", code)
        else:
            output = self.output_of("bash", "-ec", f"{code}\npwd > '{self.last_folder}'")
            self.folder = Path(self.last_folder.read_text().strip())
        lines = output.replace(f":{self.port}", f":{SHOWN_PORT}").splitlines()
        return "".join(line.rstrip() + "\n" for line in lines)

    def output_of(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"This example failed:\n{command[-1]}\n{done.stdout}{done.stderr}")
        warnings = [line for line in done.stderr.splitlines(keepends=True) if line.startswith("Warning: ")]
        return "".join(warnings) + done.stdout

    @contextmanager
    def serving(self, command: str) -> Iterator[str]:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(
            ["bash", "-c", command], cwd=self.folder, env=self.environment, **pipes
        ) as server:
            try:
                lines = [server.stdout.readline()]
                while lines[-1] and not lines[-1].startswith("Ready"):
                    lines.append(server.stdout.readline())
                if not lines[-1]:
                    raise RuntimeError(f"The server did not start:\n{''.join(lines)}")
                yield lines[-1]
            finally:
                server.send_signal(signal.SIGTERM)
                server.communicate()


def with_outputs(page: str, folder: Path, environment: dict[str, str]) -> str:
    """The page with each example's output replaced by what it prints now. `folder` must be empty."""
    (folder / "examples").symlink_to(ROOT / "examples")
    with ExitStack() as servers:
        terminal = Terminal(folder, environment, servers)
        if not any(WRITE_DATA in code for _, code, _ in EXAMPLE.findall(page)):
            terminal.run("sh", WRITE_DATA)

        def rerun(example: re.Match[str]) -> str:
            language, code, _ = example.groups()
            return f"```{language}\n{code}```\n\n```text\n{terminal.run(language, code)}```"

        return EXAMPLE.sub(rerun, page)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sys.exit(__doc__)):
        with tempfile.TemporaryDirectory() as folder:
            page = with_outputs(path.read_text(encoding="utf-8"), Path(folder), dict(os.environ))
        path.write_text(page, encoding="utf-8")
        print(f"Wrote {path}")
