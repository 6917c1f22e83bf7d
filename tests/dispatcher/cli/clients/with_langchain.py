"""LangChain with its defaults: text, a stream, typed output, a tool's result, and then calls until refused."""

import sys

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from pydantic import BaseModel


class Answer(BaseModel):
    n: int


CLASSES = {"openai": ChatOpenAI, "anthropic": ChatAnthropic}
models = [CLASSES[vendor](model=name) for vendor, name in (one.split("/") for one in sys.argv[1:])]
for model in models:
    assert model.invoke("Hello").text == "Fine"
    assert "".join(chunk.text for chunk in model.stream("Hello")) == "Fine"
    assert model.with_structured_output(Answer).invoke("JSON").n == 1
    with_tool = model.bind_tools([Answer])
    said = with_tool.invoke("JSON")
    results = [ToolMessage("done", tool_call_id=call["id"]) for call in said.tool_calls]
    assert with_tool.invoke(["Hello", said, *results, "Thanks"]).text == "Fine"
# By default it would first download a tokenizer.
assert len(OpenAIEmbeddings(model="text-embedding-3-small", check_embedding_ctx_length=False).embed_query("a")) == 1536
try:
    for number in range(100):
        models[number % len(models)].invoke("Hello")
except Exception as error:
    print("refused", error.status_code)
