from ragtide.suite.settings import JudgeSettings


def test_a_judge_has_a_minute_to_reply_by_default():
    assert JudgeSettings(model="openai/m").timeout == 60
