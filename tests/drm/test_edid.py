import random

import pytest

from latencyd.drm.edid import refresh_range_hz
from tests.drm.edids import edid


@pytest.mark.parametrize("hz", [(48, 165), (1, 255), (48, 360), (260, 500)])
def test_range(hz):
    assert refresh_range_hz(edid(*hz)) == hz
    assert refresh_range_hz(edid(*hz) + bytes(128)) == hz


@pytest.mark.parametrize(
    "data",
    [
        edid(56, 76, continuous=False),
        edid(56, 76, revision=3),
        edid(56, 76, limits_only=False),
        edid(60, 60),
        edid(0, 60),
        edid(48, 165)[:127],
        edid(48, 165)[:127] + b"\x55",
        b"",
    ],
    ids=["fixed", "1.3", "gtf", "no span", "zero", "short", "checksum", "empty"],
)
def test_no_range(data):
    assert refresh_range_hz(data) is None


def test_damaged_blocks_give_a_sane_range_or_none():
    rng = random.Random(3)
    found = set()
    for _ in range(3000):
        block = bytearray(edid(48, 165))
        for _ in range(rng.randrange(1, 20)):
            block[rng.randrange(8, 127)] = rng.randrange(256)
        block[127] = -sum(block[:127]) % 256
        found.add(refresh_range_hz(bytes(block)))
    assert len(found) > 10
    assert all(0 < low < high <= 510 for low, high in found - {None})
