"""`zoo card`: draft a card for an export or a checkpoint, or record a card's known answer."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tomli_w

from checkpoints.atomic import write_text
from checkpoints.card import CARD_FILE, Card, KnownAnswer, card_file, card_names, card_text, load_card
from checkpoints.drafts import Draft, draft_for_checkpoint, draft_for_export
from checkpoints.errors import CardError, ZooError
from checkpoints.exports import find_export
from checkpoints.progress import Progress, silent
from checkpoints.text import decode
from serving.devices import CPU
from serving.paddle_import import import_paddle
from zoo.models.sources import source_of
from zoo.models.sources.export import public_program
from zoo.runtime.engines import reference_engine
from zoo.runtime.known_answer import known_answer_agreement, probe_input

_LOGITS_OF_EACH_KIND = 8
"""A known answer has so many of the largest, and so many spread over all the classes."""


@dataclass(frozen=True)
class WrittenCard:
    text: str
    """The card, as TOML."""
    path: Path | None
    """None if it was written nowhere."""
    missing: list[str]
    """The keys that are marked "FILL IN". No command takes the card while there are any."""
    notes: list[str]


def card(
    path: str | Path,
    out: str | Path | None = None,
    *,
    record: bool = False,
    trust_code: bool = False,
    progress: Progress = silent,
) -> WrittenCard:
    """Draft a card for an inference export or a checkpoint, or add a known answer to a card.

    Args:
        path: An export's folder or tar, or a checkpoint. With `record`, a finished card, or an export that has its
            `inference.yml`.
        out: A new file for the card. By default a draft is only returned, and a known answer goes into the card's
            own file, or into `card.toml` in the export's folder.
        record: Run the model as it is now, which you trust, and keep some of its logits as the known answer.
        trust_code: Let the card's factory run.
        progress: Hears of the download.

    Returns:
        The card's text, where it was written, and the keys that you must fill in.

    Raises:
        ZooError: `path` cannot be read, or `out` exists. With `record`: the card is unfinished, its model does not
            run, or it has a known answer that the model no longer gives.
    """
    target = None if out is None else Path(out)
    if record:
        return _record(path, target, trust_code, progress)
    _require_free(target)
    draft = _draft(path, target)
    if target:
        write_text(target, draft.text())
    return WrittenCard(draft.text(), target, draft.unknown, draft.notes)


def _require_free(target: Path | None) -> None:
    if target and os.path.lexists(target):
        raise ZooError(f"{target} exists: remove it, or name another --out")


def _draft(name: str | Path, target: Path | None) -> Draft:
    path = Path(name)
    if export := find_export(path):
        export.read()  # refuses one whose weights are missing or damaged
        return draft_for_export(export, public_program(export), _as_seen_from(target, export.path))
    if card_file(name) and (not path.is_file() or path.suffix == ".toml"):
        raise CardError(f"{name} is a card already: --record adds its known answer")
    return draft_for_checkpoint(path, _as_seen_from(target, path))


def _as_seen_from(target: Path | None, path: Path) -> Path:
    """A card's paths start from its own folder. Of one that is only printed, nobody knows where that will be."""
    return path.absolute() if target is None else Path(os.path.relpath(path.resolve(), target.resolve().parent))


def _record(name: str | Path, target: Path | None, trust_code: bool, progress: Progress) -> WrittenCard:
    model = load_card(name, trust_code=trust_code)
    is_built_in = isinstance(name, str) and name.lower() in card_names()
    own_file = None if is_built_in else card_file(name)
    if own_file and (target is None or target.resolve() == own_file.resolve()):
        return _add_to_file(own_file, model, _known_answer(model, progress))

    if target is None:
        if model.source.path is None or not model.source.path.is_dir():
            raise ZooError(f"{name} has no card file that could take the known answer: name a new one with --out")
        target = model.source.path / CARD_FILE
    _require_free(target)
    source = model.source
    if source.path is not None:
        source = source.model_copy(update={"path": _as_seen_from(target, source.path)})
    recorded = model.model_copy(update={"source": source, "known_answer": _known_answer(model, progress)})
    # What an inference.yml says stays there alone, so that a change to it still counts.
    text = card_text(recorded, without=() if is_built_in or own_file else ("classes", "recipe"))
    write_text(target, text)
    return WrittenCard(text, target, missing=[], notes=[])


def _add_to_file(file: Path, model: Card, answer: KnownAnswer) -> WrittenCard:
    """At the end, so that the user's comments stay."""
    text, _ = decode(file.read_bytes(), file, None, CardError)
    if model.known_answer:
        return WrittenCard(text, file, missing=[], notes=["the model gives the known answer that the card has already"])
    text += "\n" + tomli_w.dumps({"known_answer": answer.model_dump(mode="json")})
    write_text(file.resolve(), text)
    return WrittenCard(text, file, missing=[], notes=[])


def _known_answer(model: Card, progress: Progress) -> KnownAnswer:
    """From the plainest way to run it, on the CPU."""
    classes = len(model.class_table)
    weights = source_of(model).load_weights(progress=progress)
    logits = reference_engine(model, weights, CPU)(probe_input(model))[0]
    if not np.isfinite(logits).all():
        raise ZooError(f"the logits of {model.name} are not finite, so they make no known answer")
    if model.known_answer:
        compared = known_answer_agreement(model.known_answer, logits)
        if not compared.passed:
            raise ZooError(
                f"{model.name} has a known answer, and is now off it by {compared.difference:.2g}: "
                "if you trust the model as it is now, remove [known_answer] from the card and record again"
            )
        return model.known_answer
    largest = np.argsort(-logits[0])[:_LOGITS_OF_EACH_KIND]
    spread = np.linspace(0, classes - 1, _LOGITS_OF_EACH_KIND).astype(int)
    indices = np.union1d(largest, spread).tolist()
    return KnownAnswer(
        seed=0,
        indices=tuple(indices),
        logits=tuple(round(logit, 6) for logit in logits[0, indices].tolist()),
        source=f"recorded on Paddle {import_paddle().__version__}",
    )
