"""Ctrl-C and SIGTERM end the program promptly, and leave no half-written file."""

import os
import signal
import socket
import threading
import time

from regcli.cli import streams
from regcli.core import atomic

EXIT_CODE = 130
_GRACE_SECONDS = 0.5


def watch() -> None:
    """Start a thread that ends the program if a signal goes unanswered.

    Python raises KeyboardInterrupt only between calls, and one call into a library can take minutes.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())
    threading.Thread(target=_end_if_stuck, args=[receiver], daemon=True).start()


def _end_if_stuck(receiver: socket.socket) -> None:
    while receiver.recv(1)[0] not in (signal.SIGINT, signal.SIGTERM):
        pass
    time.sleep(_GRACE_SECONDS)
    streams.stop_progress()
    atomic.remove_unfinished()
    os._exit(EXIT_CODE)
