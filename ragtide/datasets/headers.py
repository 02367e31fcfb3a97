"""What a column's name usually means."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache

EITHER = "reference or answer"

# Chinese is listed in Simplified characters; `plain` folds the Traditional ones.
_NAMES = {
    "question": """question questions query queries prompt input user_input user_query user_question
        query_text question_text input_text test_question instruction messages
        问题 提问 问句 题目 查询 输入 用户问题 用户提问 用户输入 使用者问题 使用者提问 使用者输入 测试问题
        客户问题 问题内容 问题描述 提示词""",
    "reference": """reference references reference_answer reference_answers reference_response
        reference_responses reference_output ref_answer ground_truth ground_truths ground_truth_answer
        gt gt_answer gold gold_answer gold_answers golden_answer golden_answers expected expected_answer
        expected_answers expected_output expected_response expected_result correct_answer ideal
        ideal_answer standard_answer true_answer target_answer completion
        参考答案 标准答案 正确答案 预期答案 期望答案 理想答案 真实答案 参考回答 标准回答 正确回答 预期回答
        期望回答 参考回复 标准回复 预期回复 预期输出 期望输出 预期结果 期望结果 标准解答 参考解答 正解""",
    "answer": """response responses output actual_output actual_answer actual_response generated_answer
        generated_response generated_text model_output model_response model_responses system_answer
        system_response system_output rag_answer rag_response llm_answer llm_response llm_output ai_answer
        ai_response bot_answer bot_response predicted_answer prediction
        输出 模型回答 模型答案 模型输出 模型回复 模型回应 系统回答 系统答案 系统输出 系统回复 系统回应
        实际回答 实际答案 实际输出 实际回复 生成答案 生成回答 机器人回答 机器人回复 ai回答 ai回复""",
    # A "model answer" is a model's answer to some people, and an exemplary one to others.
    EITHER: "answer answers model_answer reply 答案 回答 回复 答复 回应 解答",
    "contexts": """contexts context retrieved_contexts retrieved_context retrieval_context
        retrieval_contexts retrieved_passages retrieved_documents retrieved_docs retrieved_chunks passages
        上下文 检索内容 检索结果 检索上下文 检索片段 检索段落 检索文档 检索文件 召回内容 召回结果
        召回片段""",
    "reference_contexts": """reference_contexts reference_context ground_truth_contexts
        ground_truth_context gold_contexts gold_context expected_contexts expected_context 参考上下文""",
    "gold_ids": """gold_ids gold_id gold_doc_ids gold_doc_id gold_sources relevant_ids relevant_doc_ids
        expected_ids expected_doc_ids expected_sources reference_context_ids
        相关文档id 相关文件id 正确来源 标准来源""",
    "id": "id item_id question_id query_id qid case_id test_id 编号 题号 问题编号 题目编号 问题id",
    "conversation_id": """conversation_id session_id dialogue_id dialog_id conv_id thread_id
        会话id 对话id 会话编号 对话编号""",
    "category": "category query_type question_type 分类 类别 类型 问题类型 问题分类 问题类别 题型",
    "answerable": "answerable is_answerable 可回答 是否可回答 可否回答 能否回答",
    "must_pass": "must_pass 必须通过 必須通過",
}
_WEAK = {
    "reference": "truth targets",
    "answer": "predictions",
    "evidence": "evidence evidences 证据 證據 依据 依據",
    "context_ids": "context_ids retrieved_context_ids retrieved_ids retrieved_doc_ids retrieved_sources",
    "history": """history conversation_history chat_history dialogue_history message_history previous_turns
        历史对话 对话历史 对话记录 歷史對話 對話歷史 對話記錄""",
    "unanswerable": "unanswerable is_unanswerable is_impossible answerability 无法回答 無法回答 不可回答",
    "time": """time timestamp ts datetime created_at create_time created event_time start_time request_time
        date 时间 时间戳 创建时间 提问时间 日期 時間 時間戳 建立時間 提問時間""",
    "latency": """latency latency_s latency_seconds latency_ms response_time response_time_ms duration_s
        duration_seconds duration_ms elapsed_ms 延迟 耗时 响应时间 延遲 耗時 回應時間""",
    "input_tokens": "input_tokens prompt_tokens",
    "output_tokens": "output_tokens completion_tokens",
}
"""Such a column is read only if no other gives its field, and stays a tag as well."""
_NOTES = {
    "reference": "correct standard golden 参考 标准 正确 预期 期望",
    "answer": "actual model system generated predicted llm rag ai bot 模型 系统 实际 生成",
}
_FOLD = str.maketrans(
    "問題詢輸戶測試內詞參標準確預實覆復結統際機應檢檔關來編號會話對類別",
    "问题询输户测试内词参标准确预实复复结统际机应检档关来编号会话对类别",
)
_BRACKETS = re.compile(r"([^(\[【]*)[(\[【](.*)[)\]】]\W*", re.DOTALL)
_SCRIPTS = re.compile(r"[\x00-\x7f]+|[^\x00-\x7f]+")


@lru_cache(maxsize=4096)
def plain(column: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", column).casefold()).translate(_FOLD)


_MEANINGS = {plain(name): field for field, names in _NAMES.items() for name in names.split()}
_WEAK_MEANINGS = {plain(name): field for field, names in _WEAK.items() for name in names.split()}
_NOTED = _MEANINGS | {name: field for field, names in _NOTES.items() for name in names.split()}


def parts(column: str) -> tuple[str, str]:
    """Split a column's name into the name itself and the note in brackets after it."""
    match = _BRACKETS.fullmatch(column := unicodedata.normalize("NFKC", column))
    return (plain(match[1]), plain(match[2])) if match and plain(match[1]) else (plain(column), "")


def weak_rank(column: str) -> int:
    """Return the place of a weak name in its list, where the likelier names come first."""
    return list(_WEAK_MEANINGS).index(parts(column)[0])


def meaning(column: str, weak: bool = False) -> str | None:
    if len(column) > 200:
        return None
    if weak:
        return meaning(column) or _WEAK_MEANINGS.get(parts(column)[0])
    if found := _MEANINGS.get(plain(column)):
        return found
    name, note = parts(column)
    if not note:
        # The name may be in two languages, as in "問題 Question".
        halves = {_MEANINGS.get(plain(half)) for half in _SCRIPTS.findall(name)}
        halves = halves - {EITHER} if halves & {"reference", "answer"} else halves
        return halves.pop() if len(halves) == 1 else None
    found, noted = _MEANINGS.get(name), _NOTED.get(note)
    if found in (EITHER, "answer") and noted in ("reference", "answer"):
        return noted
    if found == "contexts" and noted == "reference":
        return "reference_contexts"
    # Only a translation names an unknown column: "Score (reference)" is no reference.
    if found is None and (name.isascii() != note.isascii() or noted == "question"):
        return _MEANINGS.get(note)
    return found


def recognised(names: Iterable[str], columns: Mapping[str, str]) -> int:
    """Return how many fields these names give, or 0 if the question is not among them."""
    named = {plain(column): field for field, column in columns.items()}
    # A path such as "input.question" names the column that it starts from.
    named = {plain(re.split(r"[.\[]", column)[0]): field for field, column in columns.items()} | named
    fields = {named.get(plain(name)) or meaning(name) for name in names if len(name) <= 1000} - {None}
    return len(fields) if "question" in fields else 0
