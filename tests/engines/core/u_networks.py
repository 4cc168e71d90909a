"""Seeded random U-shaped networks, which have every kind of map that the planner tells apart."""

import random

from dse.engines.core import effort

_FILTERS = (
    *("conv({n}, 3) | relu", "conv({n}, 1) | relu", "depthwise(3) | conv({n}, 1)"),
    *("conv({n}, 1) | depthwise(5) | relu", "with_residual | conv({n}, 1)"),
    "with_gate | conv({n}, 1)",
)
_BLOCKS = """format 1
block with_residual
    conv(12, 1) | relu
    conv(source.channels, 1) | add(source)
end
block with_gate
    gate = global_avg_pool | conv(source.channels) | hard_sigmoid
    multiply(source, gate)
end
"""


def favour_bands(monkeypatch):
    """Maps small enough to simulate quickly would seldom repay their bands."""
    monkeypatch.setattr(effort, "_TURN_CYCLES", 0)
    monkeypatch.setattr(effort, "_DRAM_BYTES_PER_CYCLE", 1)


def u_network(seed, folder):
    pick = random.Random(seed)
    levels = pick.randint(1, 2)
    height, width = (2**levels * pick.randint(3, 24 // 2**levels) for _ in range(2))

    def filters():
        chosen = pick.choices(_FILTERS, k=pick.randint(1, 2))
        return " | ".join(each.format(n=pick.choice([16, 16, 32])) for each in chosen)

    lines = [f"input(3, {2 * height}, {width})"]
    for level in range(levels):
        lines += [
            f"skip{level} = {filters()}",
            pick.choice(["max_pool(2)"] * 3 + ["max_pool(3, 2, 1)"]),
        ]
    lines.append(filters())
    for level in reversed(range(levels)):
        parts = pick.sample([f"up{level}", f"skip{level}"], 2)
        lines += [f"up{level} = {pick.choice(['upsample(2)', 'deconv(16, 2)'])}"]
        lines += [f"concat({', '.join(parts)})", filters()]
    path = folder / f"u{seed}.net"
    path.write_text(_BLOCKS + "\n".join([*lines, "conv(4, 1)\n"]))
    return path
