"""The contract that both implementations of the log keep."""

import asyncio
import random
from contextlib import AsyncExitStack, aclosing

import pytest

from jiuwen_bus.board.live import SNAPSHOT, LiveBoard
from jiuwen_bus.connect import open_log, read_log
from jiuwen_bus.errors import TeamError
from jiuwen_bus.events import MessageSent, RoundStarted, TaskClaimed
from jiuwen_bus.log.records import BOARD
from jiuwen_bus.types import Task
from parts import until


@pytest.fixture
async def connect(bus, tmp_path):
    async with AsyncExitStack() as stack:

        async def connect(name="team", **options):
            log = await open_log(tmp_path / name, bus, create=True, **options)
            stack.push_async_callback(log.close)
            return log

        yield connect


async def everything(log, topic, after=0):
    return [(record.position, record.data) async for record in log.read(topic, after)]


async def test_records_are_numbered_across_topics_and_read_by_topic(connect):
    log = await connect()
    assert [await log.append(topic, data) for topic, data in [("a", b"1"), ("b", b"2"), ("a", b"")]] == [1, 2, 3]
    assert await everything(log, "a") == [(1, b"1"), (3, b"")]
    assert await everything(log, "a", after=1) == [(3, b"")]
    assert await everything(log, "nothing") == []
    assert ((await log.last("b")).data, await log.last("nothing"), (await log.at(1)).topic) == (b"2", None, "a")


async def test_all_followers_see_all_writers_in_one_order(connect):
    logs = [await connect() for _ in range(3)]

    async def follow(log):
        seen = []
        async with aclosing(log.follow("t")) as batches:
            async for batch in batches:
                seen += [record.data for record in batch]
                if len(seen) == 2100:
                    break
        return seen

    followers = [asyncio.create_task(follow(log)) for log in logs]
    await asyncio.gather(*(log.append("t", b"%d %d" % (w, n)) for n in range(700) for w, log in enumerate(logs)))
    first, *others = await asyncio.gather(*followers)
    assert others == [first, first]
    assert [data for data in first if data.startswith(b"1 ")] == [b"1 %d" % n for n in range(700)]


@pytest.mark.parametrize("size", [0, 10, 512 * 1024, 5_000_001])
async def test_a_blob_is_there_once_an_event_after_it_is(connect, size):
    writer, reader, data = await connect(), await connect(), random.Random(size).randbytes(size)
    name = writer.blobs.put(data)
    await writer.append(BOARD, b"an event")
    assert await reader.blobs.get(name) == data


async def test_a_missing_blob_is_an_error(connect):
    with pytest.raises(TeamError, match="missing"):
        await (await connect()).blobs.get("0" * 64)


@pytest.mark.parametrize("data", [b"x" * 3_000_000, b"blob:looks like a reference"])
async def test_any_record_comes_back_whole(connect, data):
    await (await connect()).append("t", data)
    assert (await (await connect()).last("t")).data == data


async def test_a_signal_is_heard_and_not_stored(connect):
    speaker, hearer, heard = await connect(), await connect(), []
    await hearer.hear(heard.append)
    await hearer.ping(speaker.process)
    speaker.signal(b"hello")
    assert await until(lambda: heard) == [b"hello"]
    assert await speaker.append("t", b"") == 1


async def test_a_process_is_alive_until_it_closes(connect, bus, tmp_path):
    log, other = await connect(), await open_log(tmp_path / "team", bus)
    assert await log.ping(other.process) == "alive"
    await other.close()
    await log.append("t", b"a round trip")
    assert await log.ping(other.process) == "gone"


async def test_teams_do_not_see_each_other(connect):
    await (await connect("one")).append("t", b"secret")
    assert await everything(await connect("two"), "t") == []


async def test_the_folder_is_complete_without_a_server(connect, bus, tmp_path):
    leader = await open_log(tmp_path / "team", bus, create=True, copy=True)
    await (await connect()).append("t", b"from a worker")
    await leader.close()
    reader = read_log(tmp_path / "team")
    assert await everything(reader, "t") == [(1, b"from a worker")]
    await reader.close()


async def test_one_of_eight_racing_claims_wins_and_a_repeated_id_counts_once(connect):
    async with AsyncExitStack() as stack:
        buses = [await stack.enter_async_context(LiveBoard.following(await connect(), BOARD)) for _ in range(8)]
        await buses[0].commit(RoundStarted(round=1, goal="g", tasks=[Task(id="t", title="", description="")]))
        await asyncio.gather(*(bus.catch_up() for bus in buses))
        claims = [
            TaskClaimed(expects=b.board.expect("task:t"), task="t", member="m", process=b.log.process) for b in buses
        ]
        won = await asyncio.gather(*(bus.commit(claim) for bus, claim in zip(buses, claims, strict=True)))
        assert won.count(True) == 1
        assert {bus.board.current.tasks["t"].process for bus in buses} == {buses[won.index(True)].log.process}

        message = MessageSent(sender="user", to=["leader"], text="once")
        assert [await bus.commit(message) for bus in buses[:2]] == [True, True]
        assert len(buses[1].board.current.inbox) == 1


async def test_a_board_opened_from_a_snapshot_equals_the_folded_one(connect):
    async with LiveBoard.following(await connect(), BOARD) as first:
        await first.commit(RoundStarted(round=1, goal="g" * 40_000, tasks=[Task(id="t", title="", description="")]))
        first.snapshot()
        await first.commit(MessageSent(sender="user", to=["leader"], text="later"))
        assert await first.log.last(f"{SNAPSHOT}.board")
        async with LiveBoard.following(await connect(), BOARD) as second:
            assert second.board == first.board
