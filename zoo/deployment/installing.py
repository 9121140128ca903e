"""A finished program and the configuration that it needs, put into a model repository together."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from checkpoints.atomic import replacing
from checkpoints.card import Card
from checkpoints.errors import ZooError, some
from serving.programs import find_program, read_back
from serving.repository import CONFIG, read_config, served_versions, versions, write_config
from zoo.deployment.file_models import add_file_models, check_leftovers
from zoo.deployment.interface import check_same_interface, check_same_tensors, write_interface
from zoo.deployment.precision_settings import Config, is_quantised, precision_in
from zoo.deployment.repository import Exported, next_version


def check_installable(card: Card, repository: Path, precision: str) -> None:
    """What `install` would refuse for a program of `precision`, before minutes are spent on writing one."""
    folder = repository / card.name
    if repository.is_file():
        raise ZooError(f"{repository} is a file, and a model repository is a folder")
    if folder.exists():
        check_same_interface(card, folder)
        _check_older_versions(folder, precision)
    elif card.is_classifier:
        check_leftovers(card, repository)


def install(card: Card, program: Path, config: Config, repository: Path, *, ensemble: bool) -> Exported:
    """Copy `program` in as the newest version. At no moment is a version served under a precision not its own."""
    check_installable(card, repository, precision_in(config))
    repository.mkdir(parents=True, exist_ok=True)
    folder = repository / card.name
    with FileLock(repository / ".lock"):
        version = next_version(folder)
        if folder.exists():
            with _changing_config(folder, config), replacing(folder / str(version)) as draft:
                _copy(program, draft)
                if not card.is_classifier:
                    check_same_tensors(draft, folder)
        else:
            with replacing(folder) as draft:
                _copy(program, draft / str(version))
                write_interface(card, draft)
                write_config(draft, config)
        left_out = add_file_models(card, repository) if ensemble and card.is_classifier else {}
    return Exported(version, left_out)


def _copy(program: Path, version_folder: Path) -> None:
    shutil.copytree(program, version_folder)
    read_back(version_folder)


@contextmanager
def _changing_config(folder: Path, config: Config) -> Iterator[None]:
    """Around the arrival of a version. Until the precision changes with it, the old versions alone are served."""
    old = read_config(folder)
    if precision_in(old) == precision_in(config) or not versions(folder):
        yield
    else:
        as_written = (folder / CONFIG).read_bytes()
        write_config(folder, old | {"version_policy": {"specific": {"versions": served_versions(folder, old)}}})
        try:
            yield
        except BaseException:
            with replacing(folder / CONFIG) as draft:
                draft.write_bytes(as_written)
            raise
    if config != old:  # rewriting drops its comments
        write_config(folder, config)


def _check_older_versions(folder: Path, precision: str) -> None:
    """All versions share one configuration. Those that stay in service may go to float32, but to no lower precision."""
    config = read_config(folder)
    before = precision_in(config)
    if before == precision:
        return
    staying = served_versions(folder, config)
    policy = config.get("version_policy", {})
    if "specific" not in policy and "all" not in policy:
        others = policy.get("latest", {}).get("num_versions", 1) - 1
        staying = staying[-others:] if others > 0 else []
    unfit = [
        str(version)
        for version in staying
        if precision != "float32" or (before == "int8" and is_quantised(find_program(folder / str(version))))
    ]
    if unfit:
        raise ZooError(
            f"the version_policy of {folder} keeps serving version {some(unfit)}, which is for {before} and not for "
            f"{precision}: remove the policy, or give the card another name"
        )
