"""pydantic-ai with its defaults: text, a stream, typed output sent back as history, and then calls until refused."""

import sys

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelHTTPError


class Answer(BaseModel):
    n: int


models = [name.replace("/", ":") for name in sys.argv[1:]]
for model in models:
    assert Agent(model).run_sync("Hello").output == "Fine"
    assert Agent(model).run_stream_sync("Hello").get_output() == "Fine"
    typed = Agent(model, output_type=Answer, instructions="Be brief.")
    assert typed.run_sync("JSON again", message_history=typed.run_sync("JSON").all_messages()).output.n == 1
try:
    for number in range(100):
        Agent(models[number % len(models)]).run_sync("Hello")
except ModelHTTPError as error:
    print("refused", error.status_code)
