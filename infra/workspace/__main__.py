"""python -m workspace hub | assistant | worker | launcher | ops | engine | all"""

import signal
import subprocess
import sys
from importlib import import_module

from workspace import faults

SERVICES = {
    "hub": "workspace.hub.server",
    "assistant": "workspace.assistant.server",
    "worker": "workspace.worker.main",
    "launcher": "workspace.apps.launcher",
    "ops": "workspace.apps.ops",
    "engine": "workspace.apps.engine",
}


def run_all() -> None:
    children = [subprocess.Popen([sys.executable, "-m", "workspace", name]) for name in SERVICES]
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        signal.pause()
    finally:
        for child in children:
            child.terminate()
            child.wait()


if __name__ == "__main__":
    faults.check_names()
    if sys.argv[1:] == ["all"]:
        run_all()
    elif len(sys.argv) == 2 and sys.argv[1] in SERVICES:
        import_module(SERVICES[sys.argv[1]]).main()
    else:
        sys.exit(__doc__)
