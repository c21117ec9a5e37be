"""Groups and sums the counters of instructions (sites), for a source line or a launch."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from cudatool.backends.counters import SiteCounts

GLOBAL_KINDS, SHARED_KINDS = ("load", "store"), ("shared_load", "shared_store")


@dataclass(frozen=True)
class CounterTotals:
    """Summed counters. The field names are JSON keys."""

    load_requests: int
    load_sectors: int
    store_requests: int
    store_sectors: int
    shared_loads: int
    shared_stores: int
    shared_wavefronts: int
    shared_wavefronts_ideal: int
    branches: int
    divergent_branches: int
    barriers: int
    atomics: int

    @property
    def sectors(self) -> int:
        return self.load_sectors + self.store_sectors

    @property
    def traffic(self) -> int:
        """A metric that ranks lines and launches. It is not a time estimate."""
        return self.sectors + self.shared_wavefronts + self.atomics


def sum_counters(sites: Sequence[SiteCounts]) -> CounterTotals:
    requests, costs = Counter[str](), Counter[str]()
    for site in sites:
        requests[site.kind] += site.requests
        costs[site.kind] += site.cost
    return CounterTotals(
        load_requests=requests["load"],
        load_sectors=costs["load"],
        store_requests=requests["store"],
        store_sectors=costs["store"],
        shared_loads=requests["shared_load"],
        shared_stores=requests["shared_store"],
        shared_wavefronts=costs["shared_load"] + costs["shared_store"],
        shared_wavefronts_ideal=sum(site.ideal for site in sites if site.kind in SHARED_KINDS),
        branches=requests["branch"],
        divergent_branches=costs["branch"],
        barriers=requests["barrier"],
        atomics=requests["atomic"] + requests["shared_atomic"],
    )


def group_sites[Key](sites: Iterable[SiteCounts], key: Callable[[SiteCounts], Key]) -> dict[Key, list[SiteCounts]]:
    groups: dict[Key, list[SiteCounts]] = {}
    for site in sites:
        groups.setdefault(key(site), []).append(site)
    return groups


def compute_excess(site: SiteCounts) -> int:
    return site.cost - site.ideal


def merge_sites(sites: list[SiteCounts]) -> SiteCounts:
    """Sum the counters of `sites`, and take the other fields from the site with the largest excess per request."""
    return replace(
        max(sites, key=lambda site: compute_excess(site) / site.requests),
        requests=sum(site.requests for site in sites),
        lanes=sum(site.lanes for site in sites),
        cost=sum(site.cost for site in sites),
        ideal=sum(site.ideal for site in sites),
    )
