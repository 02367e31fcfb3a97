"""The title of each choice on a dimension's form, and a sentence that explains it."""

from ragtide.language.translation import stored, tr

TYPES = {
    "llm_label": (
        stored("Label from a judge"),
        stored("A model reads your prompt and picks one of your labels, each of which passes or fails."),
    ),
    "llm_score": (
        stored("Score from a judge"),
        stored("A model reads your prompt and gives a whole number, which passes from the threshold up."),
    ),
    "llm_scale": (
        stored("Level from a judge"),
        stored("A model reads your prompt and picks one of up to ten levels, each with a value of yours."),
    ),
    "string_match": (
        stored("Text rule"),
        stored("A rule compares two texts, such as the answer and a phrase. No model is called."),
    ),
    "similarity": (
        stored("Similarity to the reference"),
        stored("A formula measures how alike the answer and the reference are, from 0 to 1."),
    ),
    "human_label": (
        stored("Label from a person"),
        stored("A person picks one of your labels for each answer, after the run."),
    ),
}
PRESETS = {
    "standard_match": (
        stored("Matches the reference"),
        stored("The answer passes if it gives the substance of the reference, in any wording."),
    ),
    "sentiment": (
        stored("Sentiment"),
        stored("A positive or neutral answer passes, and a negative one fails."),
    ),
    "overall_quality": (
        stored("Overall quality"),
        stored("It scores how accurate, complete and clear the answer is."),
    ),
    "semantic_similarity": (
        stored("Nearness in meaning"),
        stored("It scores how near the answer's meaning is to the reference's."),
    ),
    "": (stored("No preset"), stored("A preset is a ready-made prompt that you can start from.")),
}
OPERATORS = {
    "equals": (stored("Equals"), stored("It passes if the two sides are the same text.")),
    "not_equals": (stored("Does not equal"), stored("It passes if the two sides differ.")),
    "contains": (stored("Contains"), stored("It passes if the right side stands anywhere in the left.")),
    "not_contains": (
        stored("Does not contain"),
        stored("It passes if the right side is nowhere in the left."),
    ),
    "starts_with": (stored("Starts with"), stored("It passes if the left side begins with the right.")),
    "ends_with": (stored("Ends with"), stored("It passes if the left side ends with the right.")),
    "regex": (
        stored("Matches a pattern"),
        stored("It passes if the right side, read as a regular expression, is found in the left."),
    ),
}
LETTER_CASE = {
    "null": (
        stored("As usual for the operator"),
        stored("Only the two tests of equality ignore letter case."),
    ),
    "true": (stored("Ignore letter case"), stored("Capital and small letters count as the same.")),
    "false": (stored("Match letter case"), stored("Capital and small letters count as different.")),
}
ALGORITHMS = {
    name: (name, sentence)
    for name, sentence in {
        "exact_match": stored(
            "It is 1 if the words are the same, apart from case and punctuation, or else 0."
        ),
        "token_f1": stored("It measures the words that both texts have, in any order."),
        "fuzzy": stored("It is higher the fewer characters must change to turn one text into the other."),
        "bleu": stored("It measures how many of the answer's short runs of words are in the reference."),
        "chrf": stored("It measures the short runs of characters that both texts have."),
        "rouge_1": stored("It measures the single words that both texts have."),
        "rouge_2": stored("It measures the pairs of neighbouring words that both texts have."),
        "rouge_l": stored("It measures the longest series of words that both texts have in the same order."),
        "tfidf_cosine": stored("It compares how often each text uses each word."),
        "cosine": stored("It compares the meanings of the texts, using the suite's embedding model."),
    }.items()
}
VARIABLES = {
    "prompt": stored("This stands for the question."),
    "output": stored("This stands for the system's answer."),
    "completion": stored("This stands for the reference, which is the answer that the dataset expects."),
    "contexts": stored("This stands for the retrieved passages."),
    "messages": stored("This stands for the conversation up to and including the question."),
    "reference_contexts": stored("This stands for the passages that the dataset expects."),
}


def translated(choices: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    return {value: (tr(title), tr(sentence)) for value, (title, sentence) in choices.items()}
