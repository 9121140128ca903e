import tempfile
from pathlib import Path


class ImageEvaluation:
    """Seconds per batch of 32 JPEG files through DALI's evaluation pipeline."""

    params = ([1, 2],)
    param_names = ("threads",)
    timeout = 300

    def setup(self, threads: int) -> None:
        from checkpoints.card import DEFAULT_CARD, load_card
        from zoo.data.loaders import open_loader
        from zoo.data.synthetic import write_samples
        from zoo.workloads.loading import evaluation_loading

        recipe = load_card(DEFAULT_CARD).recipe
        self.folder = tempfile.TemporaryDirectory()
        files = write_samples(Path(self.folder.name), recipe)
        self.workload = evaluation_loading(open_loader("dali", recipe, 32, threads), files, 32)
        self.workload.step()

    def teardown(self, threads: int) -> None:
        self.folder.cleanup()

    def time_batch(self, threads: int) -> None:
        self.workload.step()

    time_batch.version = "1"  # type: ignore[attr-defined]
