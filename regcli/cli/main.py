"""The entry point, and the one place where errors become messages and exit codes."""

import errno
import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn

from regcli.cli import interrupts, streams
from regcli.core.errors import RegcliError


def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit code."""
    import typer

    from regcli.cli.app import invoke

    try:
        code = invoke(arguments)
        sys.stdout.flush()
    except RegcliError as error:
        return _fail(str(error), error.exit_code)
    except KeyboardInterrupt, typer.Abort:
        return interrupts.EXIT_CODE
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        if not message.endswith((".", "?")):
            message += "."
        return _fail(f"{message} See --help.", getattr(error, "exit_code", 2))
    except BrokenPipeError:
        return 0
    except SystemExit as stop:  # Typer and rich both answer a closed pipe by exiting with 1
        if isinstance(stop.__context__, BrokenPipeError):
            return 0
        raise
    except MemoryError:
        return _fail("Out of memory. Use fewer rows or columns, or a linear method.", 1)
    except OSError as error:
        message = f"{error.filename or 'Reading or writing failed'}: {error.strerror or error}."
        if error.errno == errno.ENOSPC:
            message += " Free some space; TMPDIR sets where temporary rows go."
        return _fail(message, 1)
    except Exception as error:
        if os.environ.get("REGCLI_DEBUG"):
            raise
        return _fail(
            f"This is a fault in regcli: {type(error).__name__}: {error}. REGCLI_DEBUG=1 shows where.", 1
        )
    return code if isinstance(code, int) else 0


def _fail(message: str, code: int) -> int:
    streams.tell("error", message)
    return code


def main() -> NoReturn:
    # Importing the libraries makes many objects and no garbage, so collecting then is wasted time.
    gc.set_threshold(400_000)
    # Idle BLAS threads spin for long by default, and take cores from the parsers.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    interrupts.watch()
    streams.prepare()
    code = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Every file is closed or nameless by now, and unloading the libraries would take a tenth of a short run.
    os._exit(code)
