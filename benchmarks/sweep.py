"""Time the bundled models on every board, with one worker and with two."""

import tempfile

from measure import DSE, succeeded

from dse.files.bundled import bundled


def wall_s(jobs: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        arguments = "-p", "all", "--jobs", jobs, "--out", out
        return succeeded(DSE, "sweep", *bundled("models"), *arguments).wall_s


if __name__ == "__main__":
    one_s, two_s = wall_s(1), wall_s(2)
    print(f"One worker {one_s:.0f} s, two workers {two_s:.0f} s: {one_s / two_s:.2f} times as fast")
