"""Times `leader validate` on definitions that are past a limit."""

from benchmarks.measuring import measure


def action(keys: str) -> str:
    return f"flow: [{{name: a, run: x, {keys}}}]"


ALIASES = "".join(f"x-{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
CASES = {
    "an alias bomb": lambda: "x-0: &a0 [x]\n" + ALIASES,
    "deep nesting": lambda: "flow: " + "[" * 1_000_000,
    "a file of 17 MiB": lambda: "# " + "x" * 17 * 2**20,
    "a costly expression": lambda: action(f"when: 'len([{'range(100000), ' * 100}]) > 0'"),
    "a list of a million items": lambda: action(f"for-each: [{'1, ' * 1_000_000}]"),
    "many costly expressions": lambda: action(
        "args: ["
        + "".join(f"'${{{{ len(str(range(100000))) + {n} }}}}', " for n in range(1000))
        + "]"
    ),
    "a parameter repeated 10,000 times": lambda: (
        f"params: {{p: {'x' * 60_000}}}\n"
        + action("for-each: [" + "'${{ params.p }}', " * 10_000 + "]")
    ),
    "a range of a billion": lambda: action("for-each: range(1000000000)"),
    "100,001 actions": lambda: (
        "flow:\n" + "".join(f"- {{name: a{n}, run: x}}\n" for n in range(100_001))
    ),
    "60,000 actions with an error action each": lambda: (
        "defaults: {run: x, error: {run: y}}\nflow:\n"
        + "".join(f"- name: a{n}\n" for n in range(60_000))
    ),
}


def main() -> None:
    for name, definition in CASES.items():
        result = measure("validate", definition(), expect=2)
        print(
            f"{name}: {result.seconds:.1f} s, {result.mebibytes:.0f} MiB; {result.errors.strip()[:150]}"
        )


if __name__ == "__main__":
    main()
