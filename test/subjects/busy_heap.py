"""Keeps one small object in five, and goes on allocating. At each SIGUSR1 it has the interpreter
print its own count of its allocator, and stops itself in the middle of that work."""
import os
import signal
import sys


def report(*_):
    sys._debugmallocstats()
    os.kill(os.getpid(), signal.SIGSTOP)


kept = [str(i) * (1 + i % 20) for i in range(800000)][::5]
signal.signal(signal.SIGUSR1, report)
print("ready", flush=True)
while True:
    for i in range(0, len(kept), 100):
        kept[i] = "x" * (1 + i % 400)
