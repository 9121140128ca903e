"""For tests of the precisions below float32."""

from serving.paddle_import import import_paddle
from tests.support import CLASSES, write_photo


def has_bfloat16():
    return import_paddle().base.core.supports_bfloat16()


def write_labelled_photos(folder, count):
    for number in range(count):
        write_photo(folder / CLASSES[number % len(CLASSES)] / f"{number:03d}.jpg", number)
    return folder
