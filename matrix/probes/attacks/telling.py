"""Whether two sorts of probe are answered otherwise for what they are, and not because the answer varies anyway."""

import random
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Final

from matrix.expect.likeness import SIZE, Differences
from matrix.probes.probing import Probe, Prober

_ROUNDS: Final = 8
"""A page that is one of two at random passes one round in eight, so it passes them all once in 16 million."""
_SAMPLES: Final = 10
_A_FIGURE = re.compile(r"[-+0-9.e#\0]+")

Send = Callable[[], Awaitable[Probe]]
Pair = tuple[Send, Send]
"""A probe that should be answered as the control is, if the flaw is there, and one that should not."""


def _says_something(place: str, pair: tuple[object, object]) -> bool:
    """A count of requests or of milliseconds does not."""
    figures = all(isinstance(value, str) and _A_FIGURE.fullmatch(value) for value in pair)
    return place.endswith(SIZE) or not figures


class Telling:
    def __init__(self, prober: Prober, first: Probe, second: Probe) -> None:
        """The two are unaltered."""
        self._prober, self.control = prober, second
        self._noise = set(first.likeness.beside(second.likeness))
        self._ways: set[str] | None = None
        self.varies = False
        """Two probes differed where the unaltered request is itself answered in more than one way."""

    async def _ways_of_answering(self) -> set[str]:
        """Where it is one of a few things. A nonce is never the same twice, and could not have shown anything."""
        if self._ways is None:
            samples = await self._prober.each([self._prober.baseline] * _SAMPLES)
            compared = [sample.likeness.beside(samples[0].likeness) for sample in samples]
            self._ways = set()
            for place, (_, first) in {place: pair for one in compared for place, pair in one.items()}.items():
                counts = Counter(str(one[place][0] if place in one else first) for one in compared)
                self._noise.add(place)
                once = len(counts) == 2 and min(counts.values()) == 1 and place.startswith("word ")
                if max(counts.values()) > 1 and not once:
                    self._ways.add(place)
        return self._ways

    def _lacks_nothing(self, probe: Probe, control: Probe, noise: set[str]) -> bool:
        """Whether it has all that the control has, as far as that is steady."""
        differences = probe.likeness.beside(control.likeness)
        return all(place in noise or theirs is None for place, (_, theirs) in differences.items())

    async def _always(self, pairs: Sequence[Pair], places: set[str]) -> bool:
        """In a random order, so that servers which answer in turn cannot keep step."""
        noise, first = set(self._noise), None
        for number in range(_ROUNDS):
            sends = list(enumerate((*pairs[(number + 1) % len(pairs)], self._prober.baseline)))
            random.shuffle(sends)
            replies = {}
            for which, send in sends:
                await self._prober.start_afresh()
                replies[which] = await send()
            true, false, control = replies[0], replies[1], replies[2]
            first = first or control
            noise |= control.likeness.beside(first.likeness).keys()
            places = (places & true.likeness.beside(false.likeness).keys()) - true.likeness.beside(
                control.likeness
            ).keys()
            if not places - noise or true.status != control.status or not self._lacks_nothing(true, control, noise):
                return False
        return True

    async def apart(self, true: Probe, false: Probe, pairs: Sequence[Pair]) -> bool:
        """Whether each true one is answered as the control is, and no false one. These two are the first pair's."""
        differences: Differences = true.likeness.beside(false.likeness)
        places = differences.keys() - self._noise
        if places and true.status == self.control.status and await self._always(pairs, places):
            return True
        telling = {place for place, pair in differences.items() if _says_something(place, pair)}
        if telling and self.control.status in (true.status, false.status) and not self.varies:
            self.varies = bool(telling & await self._ways_of_answering())
        return False
