"""Blobs read back exactly, and the log grows by what changed."""

import random

import pytest

from jiuwen_bus.connect import open_log
from jiuwen_bus.log.blobs import BlobMissing
from jiuwen_bus.log.deltas import base_number
from parts import log_bytes


def changed(data, earlier, rng):
    at, kind = rng.randrange(len(data) + 1), rng.random()
    if kind < 0.15:
        return rng.choice(earlier)  # a revert, which must not make a delta its own base
    if kind < 0.2:
        return rng.randbytes(rng.choice([0, 100, 50_000]))
    return data[:at] + rng.randbytes(rng.randrange(3000)) + data[at + rng.randrange(2000) :]


@pytest.mark.parametrize("seed", range(3))
async def test_every_version_reads_back_in_another_process(seed, bus, tmp_path):
    rng = random.Random(seed)
    logs = [await open_log(tmp_path / "team", bus, create=True) for _ in range(2)]
    versions, names = [rng.randbytes(40_000)], []
    for _ in range(120):
        log = rng.choice(logs)
        names.append(await log.blobs.store(versions[-1], like=names[-1] if names else None))
        await log.flush()
        versions.append(changed(versions[-1], versions, rng))
    logs.append(reader := await open_log(tmp_path / "team", bus))
    order = rng.sample(range(len(names)), len(names))
    assert [await reader.blobs.get(names[n]) for n in order] == [versions[n] for n in order]
    assert sum([bool(await reader.blobs.delta(name)) for name in names]) > 20
    for log in logs:
        await log.close()


async def test_a_large_change_of_a_large_file_is_stored_once_and_reads_back(bus, tmp_path):
    rng = random.Random(1)
    first = rng.randbytes(6_000_000)
    second = rng.randbytes(700_000) + first[:3_000_000] + b"a change" + first[3_000_000:] + b"and one far from it"
    log = await open_log(tmp_path / "team", bus, create=True, copy=True)
    name = await log.blobs.store(second, like=await log.blobs.store(first))
    await log.close()
    again = await open_log(tmp_path / "team", bus, copy=True)
    assert await again.blobs.store(first) != name  # it is there already
    assert await again.blobs.get(name) == second
    await again.close()
    assert 6_700_000 < log_bytes(tmp_path / "team") < 6_800_000


@pytest.mark.parametrize("data", [b"not a delta", b"%s 1 not a patch", b"%s 1 "])
async def test_a_damaged_delta_is_reported_as_damage(data, tmp_path):
    log = await open_log(tmp_path / "team", None, create=True)
    base = log.blobs.put(b"x" * 5000)
    log.post(f"delta.{'0' * 64}", data.replace(b"%s", base.encode()))
    with pytest.raises(BlobMissing, match="damaged"):
        await log.blobs.get("0" * 64)
    await log.close()


def test_no_version_is_more_than_a_few_dozen_deltas_from_a_whole_blob():
    depths = [0]
    for number in range(1, 4096):
        depths.append(depths[base_number(number)] + 1)
    assert max(depths) == 45
