"""Times a job whose first pod keeps a file of random bytes, and whose second compares its digest."""

import argparse

from benchmarks.measuring import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=2048)
    size = parser.parse_args().mebibytes
    make = f'echo "sum=$(head -c {size}M /dev/urandom | tee big | md5sum)" >> "$LEADER_OUTPUTS"'
    flow = [
        {"name": "make", "run": make, "artifacts": ["big"]},
        {
            "name": "check",
            "env": {"SUM": "${{ actions.make.outputs.sum }}"},
            "run": '[ "$(md5sum < "$LEADER_INPUTS/make/big")" = "$SUM" ]',
        },
    ]
    result = measure("run", {"job-name": "artifacts", "flow": flow})
    print(f"{size} MiB in {result.seconds:.0f} s, peak {result.mebibytes:.0f} MiB")


if __name__ == "__main__":
    main()
