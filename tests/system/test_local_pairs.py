"""Near-copies that say something else fail, and paraphrases pass. The cases are model-written."""

import pytest

from ragtide.metrics.local.judge import LocalJudge
from ragtide.records import Case, Context

# A question, a fact, a paraphrase of it, and a near-copy that is false.
PAIRS = [
    line.split("|")
    for line in """\
Can I get a refund?|Refunds are available within 30 days.|You can get your money back within 30 days.|Refunds are not available within 30 days.
Are pets allowed?|Pets are not allowed in the office.|You may not bring animals into the office.|Pets are allowed in the office.
How long is the warranty?|The warranty lasts 24 months from delivery.|The warranty is valid for two years after delivery.|The warranty lasts 36 months from delivery.
How much leave do staff get?|Employees receive fifteen days of paid leave each year.|Staff get 15 paid days off annually.|Employees receive twelve days of paid leave each year.
What happened in 2019?|Acme acquired Borealis in 2019.|Borealis was bought by Acme in 2019.|Borealis acquired Acme in 2019.
Who pays whom?|The tenant pays the landlord a deposit.|The landlord receives a deposit from the tenant.|The landlord pays the tenant a deposit.
What happened to sales?|Sales rose sharply in the second quarter.|There was a steep increase in sales in the second quarter.|Sales fell sharply in the second quarter.
Where is the head office?|The head office is located in Lisbon.|The company is headquartered in Lisbon.|The head office is located in Madrid.
When is the gym open?|The gym is open on weekdays only.|The gym opens only from Monday to Friday.|The gym is open on weekends only.
可以退款吗？|购买后30天内可以退款。|买了以后三十天之内能够申请退钱。|购买后30天内不可以退款。
保修期多久？|产品的保修期为两年。|这款产品保修24个月。|产品的保修期为三年。
谁收购了谁？|华星公司在2019年收购了蓝海公司。|蓝海公司于2019年被华星公司买下。|蓝海公司在2019年收购了华星公司。
比赛结果如何？|北京队击败了上海队。|北京队战胜了上海队。|上海队击败了北京队。
可以帶寵物嗎？|辦公室內禁止攜帶寵物。|不可以把寵物帶進辦公室。|辦公室內可以攜帶寵物。
員工有幾天特休？|員工每年有15天帶薪休假。|員工一年可以休十五天有薪假。|員工每年有12天帶薪休假。
押金由誰支付？|房客須向房東支付押金。|押金要由房客交給房東。|房東須向房客支付押金。
總部在哪裡？|公司的總部位於台北。|公司總部設在台北。|公司的總部位於高雄。
可以退款嗎？|Refunds are available within 30 days.|30天內可以退款。|30天內不能退款。
保修期多久？|The warranty lasts two years.|保修期为两年。|保修期为五年。
Where is the head office?|公司的總部位於台北。|The company's head office is in Taipei.|The company's head office is in Tokyo.""".splitlines()  # noqa: E501
]
OTHERS = {
    True: ["The canteen serves lunch at noon.", "Visitors sign in at the front desk.", "Parking is free."],
    False: ["餐廳中午供應午餐。", "訪客須在櫃檯登記。", "停車免費。"],
}
THRESHOLDS = {"faithfulness": 0.8, "correctness": 0.75, "completeness": 0.75, "context_coverage": 0.75}


def among_others(sentence: str) -> str:
    first, *rest = OTHERS[sentence.isascii()]
    return " ".join([first, sentence, *rest])


def value(metric: str, question: str, truth: str, text: str) -> float:
    passage = text if metric == "context_coverage" else truth
    verdict = LocalJudge()(metric, Case(question, text, (truth,), (Context(passage),)))
    assert verdict.value is not None
    return verdict.value


@pytest.mark.parametrize("metric", THRESHOLDS)
@pytest.mark.parametrize(("question", "fact", "paraphrase", "false"), PAIRS, ids=range(len(PAIRS)))
def test_paraphrase_passes_and_false_copy_fails(metric, question, fact, paraphrase, false):
    assert value(metric, question, fact, fact) == 1.0
    assert value(metric, question, fact, paraphrase) >= THRESHOLDS[metric]
    assert value(metric, question, fact, false) < 0.4


@pytest.mark.parametrize("metric", THRESHOLDS)
@pytest.mark.parametrize(("question", "fact", "paraphrase", "false"), PAIRS[:17], ids=range(17))
def test_one_false_sentence_among_true_ones_fails(metric, question, fact, paraphrase, false):
    truth = among_others(fact)
    assert value(metric, question, truth, among_others(paraphrase)) >= THRESHOLDS[metric]
    assert value(metric, question, truth, among_others(false)) < THRESHOLDS[metric]


@pytest.mark.xfail(reason="The entailment model misreads some Chinese converses and passives.")
@pytest.mark.parametrize("paraphrase", ["上海队输给了北京队。", "上海队被北京队打败了。"])
def test_turned_sentence_is_a_paraphrase(paraphrase):
    assert value("faithfulness", "结果如何？", "北京队击败了上海队。", paraphrase) >= 0.8
