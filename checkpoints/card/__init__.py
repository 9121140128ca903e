"""A card: one frozen record for each model, read from a TOML file or made of an export."""

from checkpoints.card.files import CARD_FILE as CARD_FILE
from checkpoints.card.files import DEFAULT_CARD as DEFAULT_CARD
from checkpoints.card.files import FILL_IN as FILL_IN
from checkpoints.card.files import card_file as card_file
from checkpoints.card.files import card_names as card_names
from checkpoints.card.files import card_of_export as card_of_export
from checkpoints.card.files import card_text as card_text
from checkpoints.card.files import load_card as load_card
from checkpoints.card.files import name_after as name_after
from checkpoints.card.files import save_card as save_card
from checkpoints.card.files import usable_name as usable_name
from checkpoints.card.record import CARD_FORMAT as CARD_FORMAT
from checkpoints.card.record import NAME_PATTERN as NAME_PATTERN
from checkpoints.card.record import Accuracy as Accuracy
from checkpoints.card.record import Card as Card
from checkpoints.card.record import KnownAnswer as KnownAnswer
from checkpoints.card.record import Source as Source
from checkpoints.card.record import Split as Split
from checkpoints.network import Network as Network
