"""Stands between Wakeline and the server, and cuts their connections."""

import socket
import threading
from contextlib import suppress
from random import Random


class Link:
    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client, self.server = client, server
        # How many more of the server's bytes get through, once it is doomed.
        self.allowance: int | None = None
        self.is_cut = False
        self.lock = threading.Lock()

    def spend(self, size: int) -> int:
        """Returns how many of these bytes get through."""
        with self.lock:
            if self.allowance is not None:
                size = min(size, self.allowance)
                self.allowance -= size
            return size

    def allow(self, size: int | None) -> None:
        with self.lock:
            self.allowance = size

    def carry(self, origin: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while piece := origin.recv(1 << 16):
                allowed = self.spend(len(piece)) if origin is self.server else len(piece)
                target.sendall(piece[:allowed])
                if allowed < len(piece):
                    self.is_cut = True
                    break
        for end in (origin, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, server_port: int) -> None:
        self.server_port = server_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.links: set[Link] = set()
        threading.Thread(target=self.listen, daemon=True).start()

    def url_of(self, database: str) -> str:
        return f"postgres://postgres@127.0.0.1:{self.listener.getsockname()[1]}/{database}?sslmode=disable"

    def listen(self) -> None:
        while True:
            threading.Thread(target=self.serve, args=[self.listener.accept()[0]], daemon=True).start()

    def serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self.server_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = Link(client, server)
            self.links.add(link)
            upward = threading.Thread(target=link.carry, args=[client, server], daemon=True)
            upward.start()
            link.carry(server, client)
            upward.join()
            self.links.remove(link)

    def doom(self, random: Random) -> list[Link]:
        """Half of the connections will end within one of the server's next messages, such as a commit's reply."""
        doomed = [link for link in self.links.copy() if random.random() < 0.5]
        for link in doomed:
            link.allow(random.randrange(2 ** random.randrange(14)))
        return doomed

    def pardon(self) -> None:
        """A doomed connection may lie idle in a pool for any length of time."""
        for link in self.links.copy():
            link.allow(None)
