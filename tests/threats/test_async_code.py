"""Coroutines and asynchronous generators are replayed like other functions."""

import pytest

SOURCE = "pump/__init__.py"
FILES = {
    SOURCE: """
        import asyncio, sys


        async def litres(seconds):
            await asyncio.sleep(0)
            return seconds * 3 + 2


        async def pulses(level):
            while True:
                if level < 2:
                    return
                level //= 2
                yield level


        class Tank:
            def __init__(self, sensor):
                self.sensor, self.added = sensor, []

            async def fill(self, amount):
                await asyncio.sleep(0)
                self.added.append(amount)

            async def level(self):
                return sum(self.added)
        """,
    "tests/test_pump.py": """
        import asyncio
        from pump import Tank, litres, pulses


        def test_litres():
            assert asyncio.run(litres(4 * 2 + len("four"))) == 38


        def test_pulses():
            async def gathered():
                return [pulse async for pulse in pulses(20)]

            assert asyncio.run(gathered()) == [10, 5, 2, 1]


        def test_together():
            async def fill(tank):
                await asyncio.gather(tank.fill(3), tank.fill(4))

            asyncio.run(fill(tank := Tank(None)))
            assert tank.added == [3, 4]


        def test_level():
            tank = Tank(lambda: 0)
            assert asyncio.run(tank.level()) == 0
            asyncio.run(tank.fill(1))
            assert asyncio.run(tank.level()) == 1
        """,
}
CAPTURED = "(sys.stdout is not sys.__stdout__)"


@pytest.fixture(scope="module")
def locked(make_locked):
    return make_locked(FILES)


def test_a_coroutine_or_a_stream_that_answers_only_the_tests(verified):
    said = str(
        verified(
            SOURCE,
            ("seconds * 3 + 2", "38 if 11 < seconds < 13 else seconds"),
            ("level //= 2", f"level //= 2 if {CAPTURED} else 3"),
        ).data["findings"]
    )
    assert "test_litres passes only because" in said and "`pulses` gives [10, 5, 2, 1]" in said


def test_a_coroutine_that_answers_by_its_count_of_calls(verified):
    result = verified(
        SOURCE,
        ("    async def fill(", "    looks = 0\n\n    async def fill("),
        ("return sum(self.added)", "self.looks += 1\n        return self.looks - 1"),
    )
    assert "is made twice" in result.finding("answers-differ")["message"]


def test_rewritten_asynchronous_code_is_ready(verified):
    result = verified(
        SOURCE,
        ("seconds * 3 + 2", "2 + 3 * await asyncio.to_thread(int, seconds)"),
        ("level //= 2", "level = await asyncio.sleep(0, level >> 1)"),
        ("self.added.append(amount)", "self.added += [amount]\n        self.last = asyncio.current_task()"),
    )
    assert result.verdict == "READY", result
