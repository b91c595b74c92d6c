"""The command line. It does nothing that a user of the library could not."""

import gc
import os
import sys


def main() -> None:
    # Importing click takes longer than checking a store, so the plainest check goes without it.
    match sys.argv[1:]:
        case ["check", store] if _is_file(store):
            _check(store, None)
        case ["check", store, "-l" | "--layout", path] if _is_file(store):
            _check(store, path)
        case ["check", "-l" | "--layout", path, store] if _is_file(store):
            _check(store, path)
        case _:
            from layout.commands.group import group

            group(prog_name="layout")


def _is_file(argument: str) -> bool:
    return not argument.startswith("-") and os.path.isfile(argument)


def _check(store: str, path: str | None) -> None:
    gc.disable()  # in so short a process, collecting costs a sixth of the time and frees nothing
    from layout import StoreUnavailableError, check_layout
    from layout.commands.output import EXIT_CODES, UNAVAILABLE, reporting, say
    from layout.source import project

    with reporting():
        try:
            report = check_layout(store, project.load(path))
            message, code = str(report), EXIT_CODES[report.verdict]
        except StoreUnavailableError as error:
            message, code = str(error), UNAVAILABLE
        say(message)
    gc.freeze()
    sys.exit(code)
