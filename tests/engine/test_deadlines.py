import asyncio
import math
import time

import pytest

from matrix.wire.deadlines import Deadline


def after(seconds):
    return Deadline(time.monotonic() + seconds)


def run(work):
    return asyncio.run(asyncio.wait_for(work, 60))


async def forever():
    await asyncio.Event().wait()


def test_every_deadline_passes_and_none_early():
    async def wait(seconds):
        with pytest.raises(TimeoutError), after(seconds) as deadline:
            await forever()
        assert time.monotonic() >= deadline.when and not asyncio.current_task().cancelling()
        ended.append(deadline.when)

    async def main():
        with after(0.001):  # the timer is set for one that is gone when it rings
            pass
        with after(600):
            await asyncio.gather(*map(wait, (0.09, -1, 0.03, 0.06)))

    ended = []
    run(main())
    assert len(ended) == 4


def test_work_that_ended_is_not_cut_off_later():
    async def main():
        with after(0.01):
            pass
        await asyncio.sleep(0.03)
        return "whole"

    assert run(main()) == "whole"


@pytest.mark.parametrize(("outer", "inner", "caught"), [(0, 600, "outer"), (600, 0, "inner"), (-1, -1, "outer")])
def test_nested_deadlines_each_answer_for_themselves(outer, inner, caught):
    async def main():
        try:
            with after(outer):
                try:
                    with after(inner):
                        await forever()
                except TimeoutError:
                    return "inner"
        except TimeoutError:
            return "outer"

    assert run(main()) == caught


@pytest.mark.parametrize("seconds", [-1, 600])
def test_a_cancellation_stays_one(seconds):
    async def work():
        with after(seconds):
            try:
                asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
                await forever()
            finally:
                await asyncio.sleep(0)

    async def main():
        (ending,) = await asyncio.gather(work(), return_exceptions=True)
        return type(ending)

    assert run(main()) is asyncio.CancelledError


def test_a_deadline_that_was_put_off_passes_at_its_new_time():
    async def main():
        with pytest.raises(TimeoutError), after(0.01) as deadline:
            deadline.move(math.inf)
            await asyncio.sleep(0.03)
            steps.append("outlasted")
            deadline.move(time.monotonic())
            await forever()

    steps = []
    run(main())
    assert steps == ["outlasted"]
