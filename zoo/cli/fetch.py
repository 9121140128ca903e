from zoo.cli import options
from zoo.cli.terminal import say, show, show_json, working


def run(name: options.Name, trust_code: options.TrustCode = False, as_json: options.Json = False) -> None:
    """Download a card's weights into the cache, and print their path."""
    from checkpoints.card import load_card
    from checkpoints.download import digest
    from checkpoints.loading import fetch
    from zoo.models.sources import source_of

    card = load_card(name)
    has_checksum = bool(card.source.sha256 or card.source.md5)
    with working() as progress:
        options.trust(trust_code, [name])
        path = fetch(card, progress=progress)
        source_of(card).load_weights(path)
    if not has_checksum:
        say(f"note: {card.name} has no published checksum; its names and shapes were checked instead")
    if as_json:
        show_json({"name": card.name, "path": path, "sha256": digest(path), "checksum_verified": has_checksum})
    else:
        show(str(path))
