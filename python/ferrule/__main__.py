"""The `ferrule` command, which is a native program beside this file."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).with_name("ferrule"), ["ferrule", *sys.argv[1:]])


if __name__ == "__main__":
    main()
