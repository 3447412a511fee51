"""What happens during the soak. Each kind has a thread of its own, so they also strike together."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from random import Random

import workload
from disk import Disk
from levels import Levels
from measure import BenchError, progress
from relay import Relay
from replicator import DESTINATIONS, Replicator
from server import Server

# It returns how many times it took effect.
Event = Callable[[Random], int]


class Events:
    def __init__(self, server: Server, relay: Relay, disk: Disk, steady: Replicator, killed: Replicator) -> None:
        self.server, self.relay, self.disk, self.steady, self.killed = server, relay, disk, steady, killed
        self.writer, self.alterations = workload.Writer(server.url), workload.alterations()
        self.levels = Levels(steady, killed)
        # While it is held, the server stays up.
        self.uptime = threading.Lock()
        self.ended = threading.Event()
        self.effects: Counter[str] = Counter()

    def alter(self, _: Random) -> int:
        with self.uptime:
            self.server.sql(next(self.alterations))
        return 1

    def kill(self, random: Random) -> int:
        with self.killed.shield:
            self.killed.require_running()
            self.killed.kill()
            time.sleep(random.uniform(0, 3))
            self.killed.start()
        return 1

    def restart(self, random: Random, cleanly: bool) -> int:
        with self.uptime:
            was_read = self.server.streams() > 0
            self.server.stop(cleanly)
            time.sleep(random.uniform(0, 5))
            self.server.start()
        return was_read

    def cut(self, random: Random) -> int:
        doomed = self.relay.doom(random)
        self.ended.wait(3)
        return sum(link.is_cut for link in doomed)

    def fill_disk(self, random: Random) -> int:
        starts = {it: it.log.stat().st_size for it in (self.steady, self.killed)}
        end = time.monotonic() + random.uniform(5, 25)
        # Upkeep frees space meanwhile, of which a write may get a part.
        while time.monotonic() < end and not self.ended.wait(0.2):
            self.disk.fill()
        self.disk.free()
        return all("No space left on device" in it.logged(start) for it, start in starts.items())

    def verify(self, random: Random) -> int:
        """Finds a wrong row before a later change to it, or a new copy, puts it right."""
        replicator = random.choice([self.steady, self.killed])
        with replicator.shield:
            tables = replicator.verify("--pipeline", f"{replicator.name}_{random.choice(DESTINATIONS)}")
        return sum(not table["error"] for table in tables)

    def sample(self, _: Random) -> int:
        self.steady.require_running()
        with self.uptime:
            log_held = self.server.log_held()
        self.levels.sample(log_held)
        return 1

    def run(self, seconds: int, seed: int) -> None:
        # Each with the usual seconds between two, and the fewest that a short run is to have.
        plan: dict[str, tuple[Event, float, int]] = {
            "transactions": (self.writer.write, 0.04, 1),
            "schema changes": (self.alter, 20, 2 * len(workload.ALTERATIONS)),
            "kills": (self.kill, 30, 5),
            "source restarts": (partial(self.restart, cleanly=True), 200, 3),
            "source crashes": (partial(self.restart, cleanly=False), 200, 3),
            "cut connections": (self.cut, 45, 5),
            "full disks": (self.fill_disk, 150, 4),
            "tables verified under load": (self.verify, 15, 5),
            "samples": (self.sample, 5, 1),
        }
        with ThreadPoolExecutor(len(plan)) as pool:
            threads = [
                pool.submit(self.repeat, name, event, min(pause, seconds / fewest), Random(f"{seed} {name}"))
                for name, (event, pause, fewest) in plan.items()
            ]
            try:
                for start in range(0, seconds, 60):
                    if wait(threads, min(60, seconds - start), FIRST_EXCEPTION).done:
                        break
                    progress(f"  {min(start + 60, seconds)} s: {self.tally()}")
            finally:
                self.ended.set()
        self.relay.pardon()
        self.writer.close()
        for thread in threads:
            thread.result()
        if missed := [name for name in plan if not self.effects[name]]:
            raise BenchError(f"there were no {', '.join(missed)} that took effect; give it more --seconds")

    def repeat(self, name: str, event: Event, pause: float, random: Random) -> None:
        while not self.ended.wait(random.uniform(0.1, 1.9) * pause):
            self.effects[name] += event(random)

    def tally(self) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in sorted(self.effects.copy().items()))
