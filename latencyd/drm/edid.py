"""The variable refresh range in a monitor's EDID."""

BLOCK_BYTES = 128
_HEADER = bytes.fromhex("00ffffffffffff00")
_VERSION, _FEATURES, _CONTINUOUS_FREQUENCY = 18, 24, 0x01
_DESCRIPTORS = range(54, 126, 18)
_RANGE_DESCRIPTOR = bytes.fromhex("000000fd")
_RANGE_LIMITS_ONLY = 1


def refresh_range_hz(edid: bytes) -> tuple[int, int] | None:
    """The range as the kernel reads it: EDID 1.4's "range limits only" descriptor.

    Fixed-rate monitors have range descriptors too, listing the modes that they accept, so the
    continuous-frequency bit is required.
    """
    block = edid[:BLOCK_BYTES]
    if len(block) < BLOCK_BYTES or not block.startswith(_HEADER) or sum(block) % 256:
        return None
    if tuple(block[_VERSION : _VERSION + 2]) < (1, 4):
        return None
    if not block[_FEATURES] & _CONTINUOUS_FREQUENCY:
        return None
    for start in _DESCRIPTORS:
        if block.startswith(_RANGE_DESCRIPTOR, start) and block[start + 10] == _RANGE_LIMITS_ONLY:
            offsets, low, high = block[start + 4 : start + 7]
            low += 255 if offsets & 1 else 0
            high += 255 if offsets & 2 else 0
            return (low, high) if 0 < low < high else None
    return None
