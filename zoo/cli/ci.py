"""--junit and --markdown: a command's verdict in files for a CI system."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from checkpoints.atomic import write_text
from checkpoints.errors import ZooError
from zoo.reports.summary import Summary, as_junit, as_markdown, is_junit_report, is_markdown_report

_MAX_REPORT_BYTES = 64 << 20


class CiFiles:
    def __init__(self, command: str, junit: Path | None, markdown: Path | None) -> None:
        if junit and markdown and junit.resolve() == markdown.resolve():
            raise ZooError(f"--junit and --markdown both name {junit}")
        self._command = command
        self._files = []
        if junit:
            self._files.append(_File(junit, is_junit_report, as_junit))
        if markdown:
            self._files.append(_File(markdown, is_markdown_report, as_markdown))

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Around the job. A file that is in the way is refused before it, and no earlier verdict outlasts its start."""
        free = [file for file in self._files if not file.obstacle()]
        for file in free:
            if file.path.is_file() and not file.is_shared:
                file.path.write_text("")
        try:
            for file in self._files:
                file.check()
            yield
        except (ZooError, OSError) as error:
            for file in free:
                with suppress(ZooError, OSError):
                    file.write(self._command, Summary("error", str(error)))
            raise

    def write(self, summary: Summary) -> None:
        for file in self._files:
            file.write(self._command, summary)


@dataclass(frozen=True)
class _File:
    path: Path
    is_report: Callable[[bytes], bool]
    render: Callable[[str, Summary], str]

    @property
    def is_shared(self) -> bool:
        """Whether it is there for many to add to: a stream, or the summary of a step of GitHub Actions."""
        is_stream = self.path == Path("/dev/stdout") or self.path.is_fifo() or self.path.is_char_device()
        return is_stream or str(self.path) == os.environ.get("GITHUB_STEP_SUMMARY")

    def obstacle(self) -> str | None:
        path = self.path
        nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
        if path.is_dir() or (nearest != path and not nearest.is_dir()):
            return f"cannot write the file {path}: {nearest} is a {'folder' if path.is_dir() else 'file'}"
        if path.is_file() and not self.is_shared and not self._is_empty_or_a_report():
            return f"{path} would be replaced, and holds something other than such a report: name another file"
        return None

    def check(self) -> None:
        if obstacle := self.obstacle():
            raise ZooError(obstacle)

    def write(self, command: str, summary: Summary) -> None:
        self.check()
        text = self.render(command, summary)
        if self.path == Path("/dev/stdout"):  # descriptor 1 itself leads to stderr by now
            sys.stdout.write(text)
        elif self.is_shared:
            with self.path.open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(f"\n{text}")
        else:
            write_text(self.path.resolve(), text)

    def _is_empty_or_a_report(self) -> bool:
        if self.path.stat().st_size > _MAX_REPORT_BYTES:
            return False
        content = self.path.read_bytes()
        return not content or self.is_report(content)
