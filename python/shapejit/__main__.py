"""Starts the `shapejit` command, a native program inside the package."""

import os
import signal
import sys

from . import _core


def main() -> None:
    program = os.path.join(os.path.dirname(os.path.abspath(_core.__file__)), "bin", "shapejit")
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
