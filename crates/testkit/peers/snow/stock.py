"""fakesnow's own server, unmodified, for tests that must owe nothing to the stand-in."""

import logging
import shutil
import socket
import warnings
from functools import cache
from threading import Thread

from fakesnow.transforms.stage import LOCAL_BUCKET_PATH


@cache
def port() -> int:
    import uvicorn
    from fakesnow.server import app, logger, shared_fs

    warnings.filterwarnings("ignore", module="fakesnow")
    logger.setLevel(logging.WARNING)
    # It warns of each REMOVE, which fakesnow then runs all the same.
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    shared_fs.duck_conn.execute("SET GLOBAL autoinstall_known_extensions = false")
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    running = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    Thread(target=running.run, args=([listener],), daemon=True).start()
    return int(listener.getsockname()[1])


def remove_files() -> None:
    """fakesnow makes a temporary folder for its stages when it is imported."""
    shutil.rmtree(LOCAL_BUCKET_PATH, ignore_errors=True)
