from checkpoints.errors import ZooError


class ServingError(ZooError):
    """A model, its configuration, a device or a server cannot be used."""


class MissingPackageError(ZooError):
    def __init__(self, package: str) -> None:
        super().__init__(
            f"{package} is not installed: install paddle-zoo with its `cpu` or `gpu` extra, as in: pip install '.[cpu]'"
        )
