"""Holds small objects, frees some arenas, and has the interpreter print its own count of them."""
import ctypes
import mmap
import sys
import time

own = mmap.mmap(-1, 8 << 20, flags=mmap.MAP_PRIVATE)
own.write(b"x" * len(own))
start = ctypes.addressof(ctypes.c_char.from_buffer(own))
print("own 0x%x-0x%x" % (start, start + len(own)))

kept = [(i, str(i)) for i in range(600000)]
del kept[200000:300000]
for item in kept[::50000]:
    print("block 0x%x-0x%x" % (id(item[1]), id(item[1]) + 16))
sys.stdout.flush()
sys._debugmallocstats()
print("ready")
sys.stdout.flush()
time.sleep(600)
