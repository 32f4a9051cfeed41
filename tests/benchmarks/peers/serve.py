"""A peer library in its own environment: `python serve.py MODULE THREADS`.

Each line of input calls one function of the module, and is answered with one line. Both are JSON.
"""

import importlib
import json
import os
import socket
import sys


def reject_connection(*arguments, **options):
    raise OSError("The peers of a benchmark may not use the network.")


def main(module, threads):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    socket.socket.connect = socket.socket.connect_ex = socket.getaddrinfo = reject_connection
    os.environ.update({f"{name}_NUM_THREADS": threads for name in ("OMP", "MKL", "OPENBLAS")})
    os.environ.update(TF_NUM_INTRAOP_THREADS=threads, KERAS_BACKEND="tensorflow")
    library = importlib.import_module(module)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(library, name)(*arguments)), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
