"""A deliberately slow search of the workspace's own source, run as a child process."""

import sys
import time
from pathlib import Path

if __name__ == "__main__":
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        time.sleep(1.5)
        if sys.argv[1] in path.read_text("utf-8"):
            print(path.name, flush=True)
