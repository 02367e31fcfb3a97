"""The result of `ragtide check`, for a person at a terminal."""

import json

from ragtide.records import Row
from ragtide.report.terminal import cost_text, print_item, say, seconds_text

_MOST_PATHS = 40


def print_check(result: Row) -> None:
    print_item(f"{result['suite']}, item {result['item_id']}", result)
    if result["gold_ids"]:
        say(f"  gold_ids: {', '.join(result['gold_ids'])}")
    for service in result["services"]:
        say(f"\n{service['name']}", "bold")
        _print_reply(service)
        _print_paths(service)
    say()
    for problem in result["problems"]:
        say(problem, "yellow")
    if not result["services"]:
        say("The suite has no service to call.")
    if result["ok"]:
        say("The suite is ready to run. Nothing was stored.", "bold green")
    else:
        say("The suite is not ready to run. Nothing was stored.", "bold red")


def _print_reply(service: Row) -> None:
    if service["error"]:
        say(f"  failed: {service['error']}", "red")
    if service["answer"] is not None:
        say(f"  answer: {_short(service['answer'], 600) or '(empty)'}")
    if service["citations"]:
        cited = (one["source"] or f"passage {one['rank']}" for one in service["citations"])
        say(f"  cites: {', '.join(dict.fromkeys(cited))}")
    if service["contexts"] is not None:
        say(f"  passages: {len(service['contexts'])}")
    for rank, context in enumerate(service["contexts"] or (), start=1):
        source, gold = context["source"], context["gold_id"]
        mark = "" if gold is None else " (gold)" if gold == source else f" (gold: {gold})"
        say(f"    {rank}. {source or 'no source'}{mark}: {_short(context['text'], 80)}")
    if score := service["score"]:
        value = "not applicable" if score["value"] is None else f"{score['value']:.2f}"
        say(f"  {score['metric']}: {value}. {_short(score['reason'] or '', 300)}")
    if service["dimensions"]:
        say(f"  vector: {service['dimensions']:,} numbers")
    if service["latency"] is not None and not service["error"]:
        counts = f"{service['input_tokens'] or 0:,} in, {service['output_tokens'] or 0:,} out"
        tokens = "not reported" if service["input_tokens"] is None else counts
        say(f"  tokens: {tokens}; cost: {cost_text(service['cost'])}")
        first = service["first_token"]
        say(
            f"  time: {seconds_text(service['latency'])}"
            + (f"; first token: {seconds_text(first)}" if first else "")
        )
    for note in service["notes"]:
        say(f"  {note}", "yellow")


def _print_paths(service: Row) -> None:
    if paths := list((service["shape"] or {}).items()):
        say("  The reply has:")
        for path, kind in paths[:_MOST_PATHS]:
            say(f"    {path}: {kind}")
        if len(paths) > _MOST_PATHS:
            say(f"    and {len(paths) - _MOST_PATHS:,} more, which --json lists")
    if service["suggestions"]:
        say(f"  Try these in [{service['section']}]:", "bold")
    for name, path in service["suggestions"].items():
        say(f"    {name} = {json.dumps(path, ensure_ascii=False)}")


def _short(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line[:most] + "…" * (len(line) > most)
