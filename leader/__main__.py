import sys

INTERRUPTED = 130


def main() -> None:
    try:
        # Imported here, so that even an early Ctrl-C shows no traceback.
        from leader.cli.main import run_command

        sys.exit(run_command())
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
