"""The pages follow the browser's language and zone, and the switch."""

import httpx
import pytest
from support.samples import answered

from ragtide.language.translation import preferred


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("zh-TW,zh;q=0.9,en;q=0.8", "zh-Hant"),
        ("zh-HK", "zh-Hant"),
        ("zh-Hant-SG", "zh-Hant"),
        ("fr,zh-CN;q=0.5", "zh-Hans"),
        ("zh", "zh-Hans"),
        ("en-GB,zh-TW", "en"),
        ("zh-!!", "zh-Hans"),
        ("", "en"),
    ],
)
def test_the_browsers_first_known_language_is_taken(header, language):
    assert preferred(header) == language


def test_the_switch_outlasts_a_link_and_times_are_local(project, console, browser):
    started = project.write(answered(2), ["fuzzy"]).run()["started_at"]
    with browser.new_context(locale="zh-TW", timezone_id="Asia/Kolkata") as context:
        page, address = context.new_page(), console()
        page.goto(address)
        assert page.get_attribute("html", "lang") == "zh-Hant"
        assert page.inner_text("time").endswith(f":{(int(started[14:16]) + 30) % 60:02}")
        page.get_by_role("button", name="简体中文").click()
        page.wait_for_selector("html[lang=zh-Hans]")
        page.click("a[href='/trends']")
        page.wait_for_url("**/trends")
        assert page.get_attribute("html", "lang") == "zh-Hans"
    missing = httpx.get(f"{address}/nowhere")
    assert missing.status_code == 404 and "There is no page at this address." in missing.text
