"""Every message has a translation in each language, with the same placeholders."""

import re
import runpy

import pytest
from support.paths import ROOT

from ragtide.language.translation import LANGUAGES, catalogue, retranslate, speaking, stored, tr
from ragtide.language.words import simplified

CHINESE = [language for language in LANGUAGES if language != "en"]


@pytest.fixture(scope="module")
def messages():
    return {message for message, _ in runpy.run_path(ROOT / "scripts/messages.py")["messages"]()}


@pytest.mark.parametrize("language", CHINESE)
def test_no_translation_is_missing_or_left_over(messages, language):
    assert messages == set(catalogue(language)), "Run scripts/messages.py, and fill in the empty entries."


@pytest.mark.parametrize("language", CHINESE)
def test_a_translation_keeps_its_placeholders_and_code(language):
    for message, text in catalogue(language).items():
        assert set(re.findall(r"\{[^}]*\}|`[^`]+`", message)) == set(
            re.findall(r"\{[^}]*\}|`[^`]+`", text)
        ), message


def test_each_catalogue_is_in_its_own_script():
    assert [text for text in catalogue("zh-Hans").values() if simplified(text) != text] == []
    assert (
        sum(simplified(text) != text for text in catalogue("zh-Hant").values())
        > len(catalogue("zh-Hant")) / 2
    )


@pytest.mark.parametrize("language", CHINESE)
def test_a_stored_sentence_is_translated_with_its_values_and_other_text_is_not(language):
    message, why = (
        "Run {run} is not continued: {why}. The system is asked afresh.",
        "it began over 24 hours ago",
    )
    english = stored(message, run="Runs {0}", why=why)
    with speaking(language):
        assert retranslate(english) == tr(message, run="Runs {0}", why=tr(why)) != english
        assert stored(why) == why
        assert retranslate("A customer's own words.") == "A customer's own words."
