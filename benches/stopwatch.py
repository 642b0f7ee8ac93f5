"""Runs a command. Prints its seconds to a first line, its seconds to exit and its peak bytes, then its output.

Linux counts in a process's peak that of the one which started it, so this stays small: about 8 MB.
"""

import os
import sys
import time

read, write = os.pipe()
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, write, 1)])
os.close(write)
with open(read, "rb") as pipe:
    output = pipe.readline()
    first_line = time.perf_counter() - start
    output += pipe.read()
_, status, usage = os.wait4(child, 0)
sys.stdout.buffer.write(f"{first_line} {time.perf_counter() - start} {1024 * usage.ru_maxrss}\n".encode() + output)
sys.exit(status != 0)
