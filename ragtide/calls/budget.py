"""What calls cost, and the budget that stops them."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace

from ragtide.calls.journal import Call
from ragtide.errors import OutOfBudget
from ragtide.suite.settings import Price

OWN_SYSTEMS = ("http", "python", "retriever")
"""These are the names in `[prices]` of the user's own generator, by its kind, and own retriever."""
FREE = Price(input=0, output=0)


class Budget:
    """A spending limit.

    It reserves each open call's likely cost, so that concurrent calls do not overshoot.
    """

    def __init__(self, limit: float | None, prices: Mapping[str, Price]) -> None:
        self._limit, self._prices = limit, prices
        self.spent = self._held = 0.0
        self._open = 0
        self._overrun: dict[str, float] = {}
        """This holds, by model, the most that a call has cost as a multiple of its estimate."""

    def cost(self, call: Call) -> float | None:
        """Return what the call cost, or None if that is unknown. A call that got no reply is free."""
        return 0.0 if call.reply is None else self._cost(call, call.input_tokens, call.output_tokens)

    def estimate(self, call: Call) -> float | None:
        """Return what a planned call is likely to cost, or None if the price is unknown."""
        return self._cost(call, *call.expected_tokens)

    def _cost(self, call: Call, input_tokens: int | None, output_tokens: int | None) -> float | None:
        """Only hosted models and the user's own systems have a price. A price of 0 needs no usage."""
        price = self._prices.get(call.model)
        if ("/" not in call.model and call.model not in OWN_SYSTEMS) or price == FREE:
            return 0.0
        if price is None or input_tokens is None or output_tokens is None:
            return None
        cached = call.cache_read_tokens or 0, call.cache_write_tokens or 0
        return (price.in_batch if call.batch else price).of(input_tokens, output_tokens, *cached)

    def recount(self, calls: Iterable[Call]) -> None:
        """Recompute the amount spent from these calls, as after resuming or after workers have made some."""
        self.spent = 0.0
        for call in calls if self._limit else ():
            self.charge(call)

    def charge(self, call: Call) -> None:
        if call.reply is None or call.model not in self._prices:
            return
        # The next call may miss the cache, so its estimate is always without one.
        uncached = replace(call, cache_read_tokens=None, cache_write_tokens=None)
        estimate, known = self.estimate(uncached) or 0.0, self.cost(call)
        # Where the server reports no usage, the estimate has to do.
        paid = estimate if known is None else known
        self.spent += paid
        most = max(paid, self.cost(uncached) or 0)
        self._overrun[call.model] = max(self._overrun.get(call.model, 0), most / (estimate or 1))

    def check_batch(self, calls: Iterable[Call]) -> None:
        """Raise unless all these planned calls fit. A batch cannot be stopped half way."""
        if self._limit is None:
            return
        likely = sum((self.estimate(call) or 0) * max(1, self._overrun.get(call.model, 1)) for call in calls)
        if likely and self.spent + likely > self._limit + 1e-12:
            raise OutOfBudget(
                f"The budget of {self._limit:g} is too low: {self.spent:.4g} is spent, and the batch "
                f"would cost about {likely:.2g}, so it was not submitted. Raise `budget` in the suite."
            )

    @asynccontextmanager
    async def hold(self, model: str, tokens: tuple[int, int]) -> AsyncIterator[None]:
        limit, price = self._limit, self._prices.get(model)
        if limit is None or price is None:
            yield
            return
        while True:
            likely = price.of(*tokens) * self._overrun.get(model, 1)
            fits = self.spent + self._held + likely <= limit + 1e-12
            # A model's first call goes alone: until it returns, the estimate may be far too low.
            if fits and (model in self._overrun or not self._open):
                break
            if not self._open:
                raise OutOfBudget(
                    f"The budget of {limit:g} is used up: {self.spent:.4g} is spent, and the next call "
                    f"would cost about {likely:.2g}. Raise `budget` in the suite."
                )
            await asyncio.sleep(0.01)
        self._held += likely
        self._open += 1
        try:
            yield
        finally:
            self._held -= likely
            self._open -= 1
