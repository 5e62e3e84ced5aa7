"""service.py LEAKED-MIB-A-SECOND

A thread serves requests that allocate 100 MiB a second, a tenth of it in arrays of the leak's size
and from the same line of numpy. So only the Python frames tell the leak from the rest. Where there
is no numpy, bytearrays stand in.
"""
import collections
import random
import sys
import threading
import time

try:
    from numpy import ones
except ImportError:
    def ones(count):
        return bytearray(8 * count)

sessions = []
replies = collections.deque(maxlen=500)


class Café:
    def open_session(self):
        sessions.append(ones(500))  # line: leak


def send_reply():
    replies.append(ones(500))


def handle(leaks):
    parts = [ones(random.randrange(200, 2050)) for _ in range(4)]
    send_reply()
    if leaks:
        Café().open_session()  # line: session
    return len(parts)


def serve(share):
    due, owed = time.monotonic(), 0.0
    for _ in range(600 * 2621):
        owed += share
        handle(owed >= 1)
        owed %= 1
        due += 0.0003815
        time.sleep(max(due - time.monotonic(), 0))


server = threading.Thread(target=serve, args=(float(sys.argv[1]) / 10,), daemon=True)
server.start()
print("ready", flush=True)
server.join()
