"""Reasoning that a server left in the answer. A draft verdict in it is no verdict."""

import re

_NAMES = "think|thinking|thought|reasoning|scratchpad|seed:think"
_OPENING = re.compile(rf"\s*(?:<({_NAMES})>|\[(think)\]|◁(think)▷|(<\|channel\|>analysis))", re.IGNORECASE)
_FINAL_CHANNEL = r"<\|channel\|>final<\|message\|>"
# Where the opening tag was part of the prompt. One that is quoted, or stands amid a sentence, is only mentioned.
_CLOSING = re.compile(r"(?<![`\"'])(?:(?<! )</think(?:ing)?>|</think(?:ing)?>(?! +[a-z]))(?![`'])", re.IGNORECASE)
_THINK = re.compile("<think(?:ing)?>", re.IGNORECASE)
_MOST_BLOCKS = 20


def split_reasoning(text: str) -> tuple[str, str]:
    """The reasoning, with its tags, and the answer. Reasoning that never ends leaves no answer."""
    if "<" not in text and "[" not in text and "◁" not in text:
        return "", text
    reasoning, answer = "", text
    for _ in range(_MOST_BLOCKS):
        start = 0
        if opening := _OPENING.match(answer):
            name = opening[opening.lastindex or 0]
            ending = _FINAL_CHANNEL if opening[4] else rf"[<\[◁]/{name}[>\]▷]"
            if (closing := re.search(ending, answer, re.IGNORECASE)) is None:
                break
        elif (closing := _CLOSING.search(answer)) is None or _is_in_object(answer, closing.start()):
            return reasoning, answer
        elif later := _THINK.search(answer, 0, closing.start()):
            start = later.start()
        reasoning += answer[start : closing.end()]
        answer = f"{answer[:start]}\n{answer[closing.end() :]}".strip()
    return reasoning + answer, ""


def _is_in_object(text: str, place: int) -> bool:
    return text.count("{", 0, place) > text.count("}", 0, place) and text.lstrip().startswith(("{", "```"))
