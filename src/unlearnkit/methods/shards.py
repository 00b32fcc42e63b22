"""SISA (Bourtoule et al., 2021): a model for each group of people, so that one is trained again."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from unlearnkit._core.checksums import checksum
from unlearnkit._core.progress import progress


def shard_of(person: str, shards: int) -> int:
    """A person's shard. It follows from their id alone, so nobody moves when others leave."""
    return int(checksum(person)[:16], 16) % shards


def by_shard(people: Iterable[str], shards: int) -> dict[int, list[str]]:
    """The people of each shard."""
    members = defaultdict(list)
    for person in people:
        members[shard_of(person, shards)].append(person)
    return members


def refitted(
    models: dict[int, Any],
    shards: int,
    staying: Iterable[str],
    changed: Iterable[str],
    fit: Callable[[list[str]], Any],
) -> dict[int, Any]:
    """Each shard's model, by its number. A shard in which nobody stays has none.

    Args:
        models: The models so far.
        shards: How many shards there are.
        staying: Everybody whom the new models are to know.
        changed: Those who have come or left. Only their shards are trained.
        fit: From the people of one shard to a model of them alone. With no data, it gives None.
    """
    models, members = dict(models), by_shard(staying, shards)
    for shard in progress(by_shard(changed, shards), "Shards"):
        models[shard] = fit(members[shard]) if members[shard] else None
    return {shard: models[shard] for shard in sorted(models) if models[shard] is not None}
