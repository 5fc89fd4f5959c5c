import random
import sqlite3
import string
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from jiuwen_bus.errors import TeamError
from jiuwen_teammate.retrieval.bm25 import best
from jiuwen_teammate.retrieval.fts import Hit, Index
from jiuwen_teammate.retrieval.passage import Passage

PASSAGES = [
    Passage("page 1", "Batteries are getting cheaper, and the price of a cell fell to 1,200 yuan."),
    Passage("page 2", "比亚迪2023年新能源汽车销量居首，ＢＹＤ出口增长。"),
    Passage("Charging", "The café in Zürich has 3.5 plugs for each of the cars."),
    Passage("", "碳酸锂持续下跌。"),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache" / "index.db"


@pytest.fixture
def index(path):
    with closing(Index(path)) as index:
        index.add("a", PASSAGES)
        yield index


@pytest.fixture(params=["index", "list"])
def find(request):
    def find(passages, query, limit=10):
        if request.param == "list":
            return best(passages, query, limit)
        with closing(Index(None)) as index:
            index.add("a", passages)
            return [hit.number for hit in index.search(query, limit)]

    return find


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("What is the battery's cost?", [0]),
        ("1200", [0]),
        ("汽车销量", [1]),
        ("byd", [1]),
        ("２０２３", [1]),
        ("CAFE zurich", [2]),
        ("charged", [2]),
        ("3.5", [2]),
        ("锂", [3]),
        ("锂的价格", [3]),
        ("销售 35 steel", []),
        ("", []),
        ('"*()', []),
        ('NOT cell* AND "(NEAR: ^-', [0]),
    ],
)
def test_a_query_finds_its_passages(find, query, found):
    assert find(PASSAGES, query) == found


def test_any_query_is_safe(find):
    chance = random.Random(1)
    letters = string.printable + "“”，。（）锂电½²ﷺİ\u0301\0\ud800😀ก้٣"
    for _ in range(150):
        assert 0 in find(PASSAGES, "cell " + "".join(chance.choices(letters, k=12)))


def test_rare_and_many_terms_rank_first(find):
    passages = [Passage("", text) for text in ["car x", "sodium x", "sodium car", "car y", *["other z"] * 6]]
    assert find(passages, "sodium car") == [2, 1, 0, 3]
    assert find(passages, "sodium car", 1) == [2]
    assert find(passages, "sodium car", 0) == find([], "car") == []


def test_the_passage_with_all_terms_is_found_among_thousands_with_one(find):
    passages = [Passage("", f"{word} rose") for word in ("lead", "zinc", "iron") * 2500] + [Passage("", "lead zinc")]
    assert find(passages, "zinc and lead", 1) == [7500]


def test_a_long_task_finds_the_subject_that_it_repeats(find):
    asides = [f"aside{letter}{other}x" for letter in string.ascii_lowercase for other in "bcdfghjklm"]
    passages = [Passage("", f"{word} text") for word in asides + ["sodium"] * 3]
    assert sorted(find(passages, " ".join(asides) + " sodium" * 4, 3)) == [260, 261, 262]


def test_documents_are_added_once_kept_and_removed(index, path):
    index.add("a", PASSAGES)
    index.add("empty", [])
    with closing(Index(path)) as other:
        assert other.documents() == {"a", "empty"}
        assert other.search("汽车", 5) == [Hit("a", 1, PASSAGES[1])]
        other.remove("a")
        other.remove("unknown")
        other.add("b", [Passage("", "steel")] * 3)
    assert index.documents() == {"b", "empty"}
    assert index.search("汽车 battery", 5) == []


@pytest.mark.parametrize("is_open", [True, False])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"junk" * 500,
        lambda data: data[:5000],
        lambda data: data[:4096] + b"\xff" * 50_000,
        lambda data: data.replace(b"CREATE", b"CREAT\xdf"),
    ],
)
def test_a_damaged_file_is_rebuilt(index, path, damage, is_open):
    if not is_open:
        index.close()
    path.write_bytes(damage(path.read_bytes()))
    with closing(Index(path)) as other:
        assert other.search("battery", 5) == []
        assert other.documents() == set()
    index.add("a", PASSAGES)
    assert len(index.search("battery", 5)) == 1


def test_a_deleted_file_is_made_again(index, path):
    path.unlink()
    index.add("b", PASSAGES)
    assert index.documents() == {"b"}


def test_a_file_of_another_version_is_rebuilt(index, path):
    index.close()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 7")
    assert index.documents() == set()


def test_a_path_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(TeamError, match="cannot be used"):
        Index(tmp_path).documents()


def test_another_thread_may_search(index):
    with ThreadPoolExecutor(1) as pool:
        assert len(pool.submit(index.search, "battery", 5).result()) == 1


@pytest.mark.parametrize("start", [b"", b"junk" * 500], ids=["new", "damaged"])
def test_processes_share_a_file(path, start):
    path.parent.mkdir()
    path.write_bytes(start)
    script = """
import pathlib, sys
from jiuwen_teammate.retrieval.fts import Index, Passage
index = Index(pathlib.Path(sys.argv[1]))
for number in range(25):
    index.add(str(number), [Passage("", "steel")])
    assert len(index.search("steel", 100)) > number
"""
    processes = [subprocess.Popen([sys.executable, "-c", script, path]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    with closing(Index(path)) as index:
        assert len(index.search("steel", 100)) == 25
