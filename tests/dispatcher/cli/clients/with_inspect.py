"""Inspect with its defaults: two turns, a tool, and then samples until refused."""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.solver import generate, use_tools, user_message
from inspect_ai.tool import tool


@tool
def look():
    async def execute(n: int):
        """Look a number up.

        Args:
            n: The number.
        """
        return "done"

    return execute


for model in sys.argv[1:]:
    steps = [use_tools(look()), generate(tool_calls="single"), user_message("Thanks"), generate()]
    [log] = eval(Task(dataset=[Sample(input="JSON")], solver=steps), model=model, display="none")
    assert log.status == "success", log.error.message
    assert log.samples[0].output.completion == "Fine"
many = Task(dataset=[Sample(input=f"Question {number}") for number in range(20)])
logs = eval(many, model=sys.argv[1:], display="none", fail_on_error=False)
if any("402" in sample.error.message for log in logs for sample in log.samples if sample.error):
    print("refused 402")
