"""A stage's arithmetic as C statements."""

from collections import Counter

from dse.engines.stream.filter import Stage


def statements(stage: Stage) -> list[str]:
    """Return what computes one lane's pixel. A part that is used twice is given a name."""
    uses = Counter(operand for value in stage.parts for operand in value.operands)
    shared = sorted({x.code for x, count in uses.items() if count > 1 and x.operands}, key=_order)
    targets = [f"const wide_t part{index}" for index in range(len(shared))]
    targets += [f"out.at[lane][{channel}]" for channel in range(stage.channels)]
    codes = [*shared, *(value.code for value in stage.recipe.pixel)]
    for index in range(len(shared)):
        later = codes[index + 1 :]
        codes[index + 1 :] = [code.replace(codes[index], f"part{index}") for code in later]
    return [f"{target} = {code};" for target, code in zip(targets, codes, strict=True)]


def _order(code: str) -> tuple[int, str]:
    """A part is shorter than whatever is made from it."""
    return len(code), code
