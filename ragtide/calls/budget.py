"""What a run has spent, and the budget that stops it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ragtide.calls.journal import Call
from ragtide.errors import OutOfBudget
from ragtide.history.attempt import Attempt
from ragtide.history.spending import own_calls
from ragtide.suite.suite import Suite


def model_cost(suite: Suite, model: str, input_tokens: int | None, output_tokens: int | None) -> float | None:
    """None where the price or the usage is unknown, which is not free. Only hosted models have a price."""
    if "/" not in model:
        return 0.0
    if model not in suite.prices or input_tokens is None or output_tokens is None:
        return None
    return suite.prices[model].of(input_tokens, output_tokens)


def call_cost(suite: Suite, call: Call) -> float | None:
    """A call that got no reply is free."""
    return 0.0 if call.reply is None else model_cost(suite, call.model, call.input_tokens, call.output_tokens)


class Budget:
    """Holds back each call's likely cost while it is under way, so that calls in bulk do not overshoot."""

    def __init__(self, suite: Suite, attempt: Attempt) -> None:
        self._suite = suite
        self.spent = self._held = 0.0
        self._open = 0
        self._overrun: dict[str, float] = {}
        """By model, the most that a call has cost as a multiple of its estimate."""
        for call in own_calls(attempt) if suite.budget else ():
            self.charge(call)

    @asynccontextmanager
    async def hold(self, model: str, tokens: tuple[int, int]) -> AsyncIterator[None]:
        budget, price = self._suite.budget, self._suite.prices.get(model)
        if budget is None or price is None:
            yield
            return
        while True:
            likely = price.of(*tokens) * self._overrun.get(model, 1)
            fits = self.spent + self._held + likely <= budget + 1e-12
            # A model's first call goes alone: until it returns, the estimate may be far too low.
            if fits and (model in self._overrun or not self._open):
                break
            if not self._open:
                raise OutOfBudget(
                    f"The budget of {budget:g} is used up: {self.spent:.4g} is spent, and the next call "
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

    def charge(self, call: Call) -> None:
        if call.reply is None or not (price := self._suite.prices.get(call.model)):
            return
        estimate, known = price.of(*call.expected_tokens), call_cost(self._suite, call)
        # Where the server reports no usage, the estimate has to do.
        paid = estimate if known is None else known
        self.spent += paid
        self._overrun[call.model] = max(self._overrun.get(call.model, 0), paid / (estimate or 1))
