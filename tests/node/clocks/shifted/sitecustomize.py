"""Shifts this process's wall clock, and SQLite's with it, by the seconds that a file holds."""

import os
import sqlite3
import time

_true_time, _connect = time.time, sqlite3.connect
_shift_file = os.open(os.environ["SHIFT_FILE"], os.O_RDONLY)


def _shifted_time():
    return _true_time() + float(os.pread(_shift_file, 20, 0))


def _shifted_connect(*arguments, **options):
    connection = _connect(*arguments, **options)
    connection.create_function("julianday", 1, lambda _: _shifted_time() / 86_400 + 2_440_587.5)
    return connection


time.time, sqlite3.connect = _shifted_time, _shifted_connect
