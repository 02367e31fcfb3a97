"""The marks that models and platforms put around a model's reasoning."""

import re

_NAME = "(?:think|thinking|thought|reasoning|seed:think)"
OPENS = rf"[<\[◁]{_NAME}[>\]▷]|<\|begin_of_thought\|>|<\|channel\|>analysis<\|message\|>"
CLOSES = rf"[<\[◁]/{_NAME}[>\]▷]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|assistantfinal"
_FOLDED = r"<details[^<>]*>\s*<summary>\s*(?:(?:thinking|thought)\b|(?:已?深度)?思考)"
"""Dify folds the reasoning into an HTML element."""
_LEADING = re.compile(
    rf"\s*(?:(?:{OPENS}).*?(?:{CLOSES})|<think>(?! [a-z]).*|{_FOLDED}.*?(?:</details>|\Z))\s*",
    re.DOTALL | re.IGNORECASE,
)
_TAG = re.compile(r"</?think>")


def without_reasoning(answer: str) -> str:
    """Return the answer that follows the reasoning. An answer that only mentions a tag is left whole."""
    start = 0
    while leading := _LEADING.match(answer, start):
        start = leading.end()
    # Some chat templates put the opening tag in the prompt, so that only the closing one comes back.
    if not start and (tag := _TAG.search(answer)) and tag[0] == "</think>":
        before, after = answer[: tag.start()], answer[tag.end() :]
        is_in_a_sentence = before.endswith((*' "“「',)) and re.match(r'[ .,"”」]', after)
        if before.count("`") % 2 == 0 and not is_in_a_sentence:
            return after.lstrip()
    return answer[start:]
