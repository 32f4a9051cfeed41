"""The serialized form of a fold, which is hashed into job ids."""

from nahas_core.data.folds import Fold

FOLD = Fold(2, 1000, 2000, 3000, 4000)
SERIALIZED_FOLD = {
    "number": 2,
    "first_row": 1000,
    "validation_origin": 2000,
    "test_origin": 3000,
    "last_origin": 4000,
}


def test_serialize_uses_released_keys():
    assert FOLD.serialize() == SERIALIZED_FOLD


def test_deserialize_reads_released_keys():
    assert Fold.deserialize(SERIALIZED_FOLD) == FOLD
