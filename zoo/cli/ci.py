"""--junit and --markdown: a command's verdict in files for a CI system."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from checkpoints.atomic import write_text
from checkpoints.errors import ZooError
from zoo.reports.summary import JUNIT_START, MARKDOWN_START, Summary, as_junit, as_markdown

_Format = Callable[[str, Summary], str]


class CiFiles:
    def __init__(self, command: str, junit: Path | None, markdown: Path | None) -> None:
        """Refuses a file that is in the way now, and not after the job."""
        if junit and markdown and junit.resolve() == markdown.resolve():
            raise ZooError(f"--junit and --markdown both name {junit}")
        self._command = command
        wanted = [(junit, JUNIT_START, as_junit), (markdown, MARKDOWN_START, as_markdown)]
        self._files: list[tuple[Path, str, _Format]] = [(path, start, form) for path, start, form in wanted if path]
        for path, start, _ in self._files:
            _refuse_foreign(path, start)

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Around the job. If it is refused or killed, no earlier run's verdict stays to be taken for its own."""
        for path, _, _ in self._files:
            if path.is_file():
                path.write_text("")
        try:
            yield
        except (ZooError, OSError) as error:
            with suppress(ZooError, OSError):
                self.write(Summary("error", str(error)))
            raise

    def write(self, summary: Summary) -> None:
        for path, start, form in self._files:
            _refuse_foreign(path, start)
            text = form(self._command, summary)
            if path == Path("/dev/stdout"):  # descriptor 1 itself leads to stderr by now
                sys.stdout.write(text)
            elif path.exists() and not path.is_file():
                path.write_text(text, encoding="utf-8", errors="backslashreplace")
            else:
                write_text(path.resolve(), text)


def _refuse_foreign(path: Path, start: str) -> None:
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if path.is_dir() or (nearest != path and not nearest.is_dir()):
        raise ZooError(f"cannot write the file {path}: {nearest} is a {'folder' if path.is_dir() else 'file'}")
    if path.is_file() and path != Path("/dev/stdout"):
        with path.open("rb") as file:
            if file.read(len(start)) not in (b"", start.encode()):
                raise ZooError(f"{path} would be replaced, and no `zoo` command wrote it: name another file")
