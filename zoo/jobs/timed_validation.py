"""The row of `zoo bench peers` that times a whole `validate`, from reading the folder to publishing the report."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass

from checkpoints import formats
from zoo.bench.inputs import TINY_PHOTOS, tiny_photos
from zoo.bench.peers.row import PeerRow
from zoo.bench.peers.tiny import TinyLoading, tiny_card
from zoo.bench.workloads import scratch_folder
from zoo.core.timing import Workload
from zoo.jobs.validate import validate
from zoo.models.sources import source_of


@dataclass(frozen=True)
class TinyValidation:
    def open(self, resources: ExitStack) -> Workload:
        card = tiny_card()
        class_folders = tiny_photos()[0].parent.parent
        folder = scratch_folder(resources)
        weights = folder / "weights.pdparams"
        formats.write(source_of(card).weights_to_time().checkpoint(), weights)

        def run() -> float:
            result = validate(card, class_folders, weights=weights, device="cpu", out=folder / "run")
            shutil.rmtree(result.folder)
            return result.top1

        return Workload(run, TINY_PHOTOS)


def validation_row() -> PeerRow:
    return PeerRow(
        name="tiny JPEGs, all of validate, against DALI alone",
        target=0.4,
        ours=TinyValidation(),
        peers={"plain pipeline": TinyLoading(tiny_card(), loader="plain")},
        tolerance=None,
    )
