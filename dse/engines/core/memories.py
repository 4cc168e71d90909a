"""How the core cuts memories and multipliers to fit the chip's blocks."""

# The width of a 36 Kb block at each depth, with one read and one write port (AMD UG473).
BLOCK_BITS = {512: 72, 1024: 36, 2048: 18, 4096: 9, 8192: 4, 16384: 2, 32768: 1}
# A DSP block multiplies signed numbers of these widths (AMD UG479).
_WIDE_BITS, _NARROW_BITS = 25, 18


def block_widths(depth: int, bits: int) -> list[int]:
    """Return the widths of the blocks that lie side by side in a memory."""
    width = BLOCK_BITS[max(depth, min(BLOCK_BITS))]
    return [min(width, bits - start) for start in range(0, bits, width)]


def limbs(bits: int, multiplier_bits: int) -> list[int]:
    """Return where each piece of a signed value starts, for an unsigned multiplier."""
    most = _WIDE_BITS if multiplier_bits < _NARROW_BITS else _NARROW_BITS
    return list(range(0, bits - 1, most - 1))
