"""A verdict for a CI system: as JUnit XML for its test view, and as Markdown for a summary or a comment."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from zoo.core.verdicts import Verdict
from zoo.reports import markdown

_JUNIT_START = "<?xml version='1.0' encoding='utf-8'?>\n<testsuites name=\"paddle-zoo\""
# What makes the command exit with another code than 0 is never green.
_ELEMENTS = {"fail": "failure", "no-go": "failure", "inconclusive": "error", "error": "error"}
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")

TextTable = Sequence[Sequence[str]]
"""Its first row holds its headings."""


@dataclass(frozen=True)
class Case:
    """One of the checks behind a verdict."""

    name: str
    verdict: Verdict
    detail: str = ""


@dataclass(frozen=True)
class Summary:
    verdict: Verdict | Literal["error"]
    """"error" is for a command that was refused or interrupted."""
    reason: str
    subject: str = ""
    """What was judged, such as a card."""
    cases: Sequence[Case] = ()
    tables: Sequence[TextTable] = ()
    notes: Sequence[str] = ()


def as_markdown(command: str, summary: Summary) -> str:
    title = f"zoo {command} {summary.subject}"
    lines = [f"### {markdown.as_text(title)}", "", f"**{summary.verdict}**: {markdown.as_text(summary.reason)}", ""]
    for rows in summary.tables:
        if len(rows) > 1:
            lines += markdown.table(rows)
    return _sealed("\n".join([*lines, *markdown.bullets(summary.notes)]).encode(errors="backslashreplace")).decode()


def is_markdown_report(content: bytes) -> bool:
    """Whether it is just as `as_markdown` wrote it, so that a later run may replace it."""
    body = content.partition(b"\n")[2].rpartition(b"\n<!--")[0]
    return content == _sealed(body)


def _sealed(body: bytes) -> bytes:
    return b"<!-- paddle-zoo -->\n%s\n<!-- /paddle-zoo %08x -->\n" % (body, zlib.crc32(body))


def is_junit_report(content: bytes) -> bool:
    start = _JUNIT_START.encode()
    return content.startswith(start) and content.endswith(b"</testsuites>\n") and content.count(start) == 1


def as_junit(command: str, summary: Summary) -> str:
    """A test case for the verdict, and one for each check behind it."""
    name = f"zoo {command}"
    whole = (summary.subject or "verdict", summary.verdict, summary.reason)
    cases = [whole, *((case.name, case.verdict, case.detail) for case in summary.cases)]
    is_red = summary.verdict in _ELEMENTS
    # A check that did not decide the verdict, as a version that a search stepped over, must not turn it red.
    elements = [_ELEMENTS.get(verdict) if is_red else None for _, verdict, _ in cases]
    counts = Counter(elements)
    totals = {"tests": str(len(cases)), "failures": str(counts["failure"]), "errors": str(counts["error"])}
    root = ElementTree.Element("testsuites", {"name": "paddle-zoo", **totals})
    suite = ElementTree.SubElement(root, "testsuite", {"name": name, **totals, "skipped": "0"})
    for (title, verdict, detail), element in zip(cases, elements, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=_as_xml(title))
        if element:
            ElementTree.SubElement(case, element, type=verdict, message=_as_xml(detail)).text = _as_xml(detail)
        else:
            ElementTree.SubElement(case, "system-out").text = _as_xml(f"{verdict}: {detail}")
    if summary.notes:
        ElementTree.SubElement(suite, "system-out").text = _as_xml("\n".join(summary.notes))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)).decode() + "\n"


def _as_xml(text: str) -> str:
    """XML has no way at all to write most control characters."""
    return _NOT_XML.sub("?", text)
