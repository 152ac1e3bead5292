"""How many threads are worth running.

Small fits hold Python's interpreter lock most of the time, and two threads that contend for it are
slower than one. Sizes do not foretell that, so it is read from the processor time that they get.
"""

_SAMPLE = 0.01  # The fewest seconds that are judged.
# Measured: threads that each get this share of a core are about as fast together as one alone.
_BREAK_EVEN = 0.8
# The share of the time that may be lost in trying more threads again.
_TRIALS = 0.01
# Seconds of credit: what a trial starts with, and the most that can be saved up or owed.
_STAKE, _MOST = 0.004, 0.1


class Throttle:
    """Threads earn credit while they keep their cores busy, and in debt they are cut back."""

    def __init__(self, most: int, at_once: bool = True) -> None:
        """Unless they start `at_once`, the first trial must be earned, and short runs have none."""
        self._most = most
        self.limit, self._credit = (most, _STAKE) if at_once else (1, 0.0)
        self._seconds = self._offered = self._used = 0.0

    @property
    def pays(self) -> bool:
        """Whether several threads have been seen to gain."""
        return self._credit > _STAKE

    def record(self, seconds: float, threads: int, processor_seconds: float) -> None:
        """Take note of a stretch of time in which this many threads were running."""
        if 1 < threads <= self.limit:
            self._seconds += seconds
            self._offered += threads * seconds
            self._used += processor_seconds
        if self._seconds >= _SAMPLE:
            self._judge(self._used / self._seconds, self._used / self._offered)
            self._seconds = self._offered = self._used = 0.0
        if self.limit < self._most:
            self._credit += _TRIALS * seconds
            if self._credit >= _STAKE:
                self.limit, self._credit = self._most, _STAKE

    def _judge(self, cores: float, share: float) -> None:
        if cores < _BREAK_EVEN:  # Someone would hold the lock, so they wait for something else.
            return
        gain = 2 * (share - _BREAK_EVEN) * self._seconds
        self._credit = min(max(self._credit + gain, -_MOST), _MOST)
        if gain < 0 and self._credit < 0:
            self.limit = min(int(cores / _BREAK_EVEN), self.limit)
