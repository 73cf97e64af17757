"""What the commands do when there is a terminal: they ask, show progress, and let go at Ctrl-C."""

import contextlib
import os
import pty
import select
import signal
import termios

import pytest

from support.proxy import Gate
from support.sources import SHOP_ROWS
from support.waiting import until


class Terminal:
    def __init__(self, keyboard, process):
        self.keyboard, self.process, self.shown = keyboard, process, b""

    def shows(self, text):
        def has_appeared():
            while text.encode() not in self.shown and select.select([self.keyboard], [], [], 0)[0]:
                self.shown += os.read(self.keyboard, 4096)
            return text.encode() in self.shown

        until(has_appeared)


@contextlib.contextmanager
def at_a_terminal(hiberg, *arguments):
    keyboard, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 80))
    hiberg.env["TERM"] = "xterm"
    with hiberg.spawn(*arguments, terminal=device) as process:
        try:
            yield Terminal(keyboard, process)
        finally:
            process.kill()
            os.close(device)
            os.close(keyboard)


@pytest.mark.parametrize("command", ["complete", "delete"])
@pytest.mark.parametrize("answer, exits", [("events", 0), ("", 1), ("y", 1)])
def test_the_end_of_a_migration_is_confirmed_by_the_tables_name(shops, command, answer, exits):
    shops.start()
    with at_a_terminal(shops.hiberg, command, shops.dest.name) as terminal:
        terminal.shows(shops.dest.name)
        os.write(terminal.keyboard, f"{answer}\n".encode())
        assert terminal.process.wait() == exits
    shops.run("sync", exits=1 - exits)


def test_a_progress_bar_follows_the_copy_and_ctrl_c_only_stops_following(aws_shops):
    aws_shops.proxy.on("UpdateTable", gate := Gate())
    with at_a_terminal(aws_shops.hiberg, "start", aws_shops.source.name, aws_shops.dest.name) as terminal:
        for text in ("migrating [", "B/s", "left"):
            terminal.shows(text)
        os.killpg(terminal.process.pid, signal.SIGINT)
        terminal.process.wait()
    gate.open()
    aws_shops.reaches("succeeded")
    aws_shops.delivered(SHOP_ROWS)
