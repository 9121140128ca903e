"""What a few photos show of a card's weights."""

from checkpoints.progress import silent
from zoo.core.verdicts import Judgement
from zoo.data.smoke import knows_the_smoke_photos, smoke_photos
from zoo.evaluation.scoring import measure_accuracy
from zoo.runtime.session import Session


def judge_by_smoke_photos(session: Session) -> list[Judgement]:
    """Empty for a card to which they mean nothing. They tell trained weights from wrong ones, and give no accuracy."""
    if not knows_the_smoke_photos(session.card):
        return []
    accuracy = measure_accuracy(session, smoke_photos(session.card), silent)
    named = f"it names {accuracy.top1_correct} of the {accuracy.samples} smoke photos rightly"
    if accuracy.top1_correct == 0:
        return [Judgement("fail", f"{named}, so its weights or its recipe are not those of an ImageNet model")]
    return [Judgement("pass" if 2 * accuracy.top1_correct > accuracy.samples else "measured", named)]
