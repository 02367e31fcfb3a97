"""A scripted model that writes questions, and small corpora for it."""

import json
import re

THINGS = {
    "en": ["kettle", "ladder", "lantern", "blanket", "compass", "hammock"],
    "zh": ["水壺", "梯子", "燈籠", "毛毯", "羅盤", "吊床"],
}
FACTS = {
    "en": [
        ("Each {} carries a warranty of {} months.", "How long is my {} covered?"),
        ("Delivery of one {} is priced at {} euros.", "What do I pay to have a {} sent?"),
        ("The depot holds a returned {} for {} days.", "When does a {} I gave back get resold?"),
    ],
    "zh": [
        ("每件{}均附有{}個月的保固。", "{}壞了多久內能免費修？"),
        ("{}的運送費用訂為{}元。", "寄一個{}要花多少錢？"),
        ("倉庫會將退回的{}保留{}天。", "不要的{}幾時再拿去賣？"),
    ],
}
NEAR_MISS = {"en": "Who invented the {}?", "zh": "誰發明了{}？"}


def blocks(request, name):
    return [
        text for _, text in re.findall(rf"<({name}-\w+)>\n(.*?)\n</\1>", request.messages[1]["content"], re.S)
    ]


def stage_of(request):
    return {"write": "draft", "try": "review", "compare": "compare"}[request.text.split()[1]]


class QuestionWriter:
    """A sound model. `change` maps a stage to a function that alters its reply."""

    def __init__(self, language="en", **change):
        self.language, self.change, self.facts, self.documents = language, change, {}, {}
        for at, thing in enumerate(THINGS[language]):
            own = {}
            for number, (sentence, question) in enumerate(FACTS[language], start=11 + 10 * at):
                quote = sentence.format(thing, number)
                own[quote] = {
                    "evidence": [quote],
                    "question": question.format(thing),
                    "reference": str(number),
                }
            self.facts |= own
            self.documents[f"{thing}.md"] = "\n".join(own)

    def __call__(self, request):
        stage = stage_of(request)
        reply = getattr(self, stage)(request, request.schema["properties"])
        reply = self.change[stage](reply) if stage in self.change else reply
        return json.dumps(reply) if isinstance(reply, dict) else reply

    def draft(self, request, fields):
        passages = blocks(request, "passage")
        found = [[fact for quote, fact in self.facts.items() if quote in text] for text in passages]
        focus = blocks(request, "focus")
        own = sorted(found[0], key=lambda fact: fact["evidence"] != focus)
        if "first" in fields:
            return {"first": own[0], "follow_up": own[1]}
        if "reference" not in fields:
            thing = next(thing for thing in THINGS[self.language] if thing in passages[0])
            return {"question": NEAR_MISS[self.language].format(thing)}
        if len(passages) == 1:
            return own[0]
        one, other = own[0], found[1][-1]
        joined = {name: f"{one[name]} {other[name]}" for name in ("question", "reference")}
        return joined | {"evidence": one["evidence"] + other["evidence"]}

    def review(self, request, fields):
        is_near_miss = NEAR_MISS[self.language][:3] in blocks(request, "question")[0]
        numbers = [] if is_near_miss else re.findall(r"\d+", " ".join(blocks(request, "quote")))

        def answer(text):
            return {"stands_alone": True, "answerable": bool(text), "answer": text, "needs_both": True}

        if "first" in fields:
            return {"first": answer(numbers[0]), "follow_up": answer(numbers[1])}
        return answer(" ".join(numbers))

    def compare(self, request, fields):
        pairs = zip(blocks(request, r"reference_\d+"), blocks(request, r"answer_\d+"), strict=True)
        return dict(zip(fields, (reference in answer for reference, answer in pairs), strict=True))
