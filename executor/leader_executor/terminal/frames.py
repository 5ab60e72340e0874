"""Defines the frames between a user's terminal and a shell's executor.

A frame is one byte for its kind, and then its payload. Each side sends at most `WINDOW` frames of
data that the other has not yet `TAKEN`. Nothing between the two therefore has to hold up a stream,
and a signal gets past input that the command doesn't read.
"""

WINDOW = 16
CHUNK_BYTES = 64 * 1024

# The terminal sends these.
INPUT = b"i"  # an empty one ends the input
RESIZE = b"w"  # the rows, a space and the columns
SIGNAL = b"s"  # the signal's name, since numbers differ between systems
SIGNALS = ("SIGINT", "SIGQUIT", "SIGPIPE")

# The executor sends these.
STARTED = b"S"  # JSON with the action's `command`, and `notes` for the user
STDOUT = b"O"
STDERR = b"E"
EXITED = b"X"  # the exit status
FAILED = b"F"  # why nothing was started

# Both send this, once they have written one frame of the other's data.
TAKEN = b"t"

# The leader sends this to the executor first. It is JSON that says what to run.
OPEN = b"o"
# The leader sends these to the terminal.
NOTE = b"N"  # a line for the user, such as what the container waits for
ERROR = b"!"  # an error as the API shows it, which only a server sends
