import sys
from pathlib import Path

words = Path(sys.argv[1]).read_text().split()
print(f"the longest word is {max(words, key=len)!r}")
