"""Runs the executable to its end. It never outlives the call, or this process."""

import codecs
import contextlib
import fcntl
import os
import selectors
import signal
import struct
import subprocess
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator, Sequence

from lockstep._console import NOTEBOOK_COLUMNS, Console, in_notebook, is_terminal
from lockstep._error import PREEMPTED, Error, Interrupted
from lockstep._folders import executable
from lockstep._programs import fetcher, site_packages

READ_BYTES = 1 << 16
POLL_S = 0.1


def execute(arguments: Sequence[object], *, ranks: int | str = 1, quiet: bool = False) -> str:
    """Runs `lockstep ARGUMENTS`. If `quiet`, only warnings are shown, and its standard output is returned."""
    # On this host, as one rank would be, whatever Slurm or a default hostfile offers.
    launcher = [] if ranks == 1 else ["launch", "--host", "localhost", "--nproc-per-node", ranks]
    console = Console(quiet=quiet)
    with contextlib.ExitStack() as stack:
        child = _Child([executable(), *map(str, [*launcher, *arguments])], console, stack, quiet=quiet)
        with _on_interrupt(child.interrupt):
            code = child.wait()
    console.finish()
    if code != 0 or child.interrupts:
        raise _failure(code, console.error, interrupted=child.interrupts > 0)
    return console.output


def _failure(code: int, said: str, *, interrupted: bool) -> Error:
    message = said.removeprefix("error: ").strip()
    if not message and code == PREEMPTED:
        message = "the run was stopped before its end, and saved"
    elif not message and code < 0:
        message = f"lockstep was ended by a signal: {signal.strsignal(-code)}"
    return (Interrupted if interrupted else Error)(
        message or f"lockstep exited with {code}", code if code >= 0 else 128 - code
    )


@contextlib.contextmanager
def _on_interrupt(handle: Callable[[], None]) -> Iterator[None]:
    """In place of a KeyboardInterrupt, which could strike anywhere. Any other handler is the caller's, and stays."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: handle())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


class _Child:
    """It stays in our process group, so that a terminal's Ctrl-C and Ctrl-Z reach it too."""

    def __init__(self, command: list[str], console: Console, stack: contextlib.ExitStack, *, quiet: bool) -> None:
        self.interrupts = 0
        self._console = console
        self._selector = stack.enter_context(selectors.DefaultSelector())
        environment = os.environ | site_packages() | fetcher() | {"LOCKSTEP_PARENT": str(os.getpid())}
        with contextlib.ExitStack() as childs_ends:

            def relay(stream: str, ends: tuple[int, int]) -> int:
                stack.callback(os.close, ends[0])
                childs_ends.callback(os.close, ends[1])
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                self._selector.register(ends[0], selectors.EVENT_READ, (stream, decoder))
                return ends[1]

            if not quiet and in_notebook():
                stdout = relay("stdout", _open_terminal())
                environment |= {"TERM": "xterm", "NO_COLOR": "1"}
            elif not quiet and is_terminal(sys.stdout):
                sys.stdout.flush()
                stdout = sys.stdout.fileno()
            else:
                stdout = relay("stdout", os.pipe())
            stderr = relay("stderr", os.pipe())
            try:
                self._process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, env=environment
                )
            except OSError as error:
                raise Error(
                    f"cannot run {command[0]}: {error.strerror}\n"
                    "  Install lockstep's wheel, or set LOCKSTEP_BIN to the path of the executable."
                ) from None
        stack.callback(self._stop)

    def interrupt(self) -> None:
        """A notebook may interrupt this process alone. The child would take a SIGINT from us for a second Ctrl-C."""
        self.interrupts += 1
        self._process.send_signal(signal.SIGTERM if self.interrupts == 1 else signal.SIGKILL)

    def wait(self) -> int:
        while self._selector.get_map():
            has_ended = self._process.poll() is not None
            ready = self._selector.select(0 if has_ended else POLL_S)
            if has_ended and not ready:
                break
            for key, _ in ready:
                self._relay(key)
        return self._process.wait()

    def _relay(self, key: selectors.SelectorKey) -> None:
        try:
            data = os.read(key.fd, READ_BYTES)
        except OSError:  # How a terminal says that its other end is closed.
            data = b""
        if not data:
            self._selector.unregister(key.fd)
        stream, decoder = key.data
        self._console.receive(stream, decoder.decode(data))

    def _stop(self) -> None:
        """An exception on its way out still lets the run save."""
        try:
            self._process.terminate()
            with contextlib.suppress(OSError):
                self.wait()
            self._process.wait()
        finally:
            self._process.kill()
            self._process.wait()


def _open_terminal() -> tuple[int, int]:
    """The executable draws its progress bar only on a terminal."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, NOTEBOOK_COLUMNS, 0, 0))
    return ours, theirs
