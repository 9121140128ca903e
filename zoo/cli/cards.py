from zoo.cli import options
from zoo.cli.terminal import show_json, show_table


def run(as_json: options.Json = False) -> None:
    """List the built-in cards."""
    from checkpoints.card import card_names, load_card
    from checkpoints.download import local_path

    cards = [(card, local_path(card.source).exists()) for card in map(load_card, card_names())]
    if as_json:
        show_json([card.model_dump(mode="json") | {"cached": cached} for card, cached in cards])
        return
    rows = [("name", "published top-1", "cached", "description")]
    for card, cached in cards:
        top1 = f"{100 * card.accuracy.top1:g}%" if card.accuracy else "-"
        rows.append((card.name, top1, "yes" if cached else "no", card.description))
    show_table(rows)
