"""The entry point."""

import gc
import sys

from .app import load_app


def main() -> None:
    # What is imported stays for good, so looking for garbage in it is a fifth of the start wasted.
    gc.disable()
    app = load_app(sys.argv[1] if sys.argv[1:] else None)
    gc.freeze()
    gc.enable()
    app()


if __name__ == "__main__":
    main()
