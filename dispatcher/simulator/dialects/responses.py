"""OpenAI's Responses and embeddings, at OpenAI and at OpenRouter. They are priced and routed as chats are."""

from base64 import b64encode
from collections.abc import Iterator
from struct import pack

from earmark.dispatcher.simulator.dialects.base import Declined, Problem, Sale
from earmark.dispatcher.simulator.dialects.openai import OpenAIDialect, in_chunks
from earmark.dispatcher.simulator.dialects.openrouter import OpenRouterDialect
from earmark.dispatcher.simulator.models import Model
from earmark.dispatcher.simulator.question import Question, embedding_inputs
from earmark.dispatcher.simulator.wire import Json, Reply, Writer

SMALLEST_LIMIT = 16
DIMENSIONS = 1536


class Responses(OpenAIDialect):
    chat_path = "/v1/responses"

    def limit(self, question: Question, model: Model) -> int:
        if "input" not in question.body or question.body.keys() & {"max_tokens", "max_completion_tokens", "seed"}:
            raise Declined(Problem.BAD_REQUEST, "This is not a request to the Responses API.")
        limit: int = question.body.get("max_output_tokens") or model.max_output
        if limit < SMALLEST_LIMIT:
            raise Declined(Problem.BAD_REQUEST, f"Invalid 'max_output_tokens': it must be at least {SMALLEST_LIMIT}.")
        return limit

    def answer(self, sale: Sale, writer: Writer) -> Reply:
        whole = self._begun(sale) | {"status": "completed", "output": list(_output(sale))}
        if sale.generation.truncated:
            whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        if sale.reports_usage:
            usage = self.usage(sale) | {"completion_tokens": sale.generation.output_tokens}
            whole["usage"] = {
                name.replace("prompt", "input").replace("completion", "output"): value for name, value in usage.items()
            }
        return self._reply(sale, whole, writer)

    def error_in_200(self, sale: Sale, writer: Writer) -> Reply:
        error = {"code": "server_error", "message": Problem.UPSTREAM.value}
        return self._reply(sale, self._begun(sale) | {"status": "failed", "error": error}, writer)

    def _begun(self, sale: Sale) -> Json:
        begun, asked = self.envelope(sale, "response"), sale.question.body
        begun |= {"id": begun["id"].replace("chatcmpl-", "resp_"), "created_at": begun.pop("created")}
        begun |= {"tools": asked.get("tools", []), "tool_choice": asked.get("tool_choice", "auto")}
        return begun | {"status": "in_progress", "output": [], "error": None, "parallel_tool_calls": True}

    def _reply(self, sale: Sale, whole: Json, writer: Writer) -> Reply:
        if not sale.question.body.get("stream"):
            return writer.json(200, whole, self.headers(sale))
        events: list[tuple[str, Json]] = [
            (name, {"response": self._begun(sale)}) for name in ("created", "in_progress")
        ]
        for index, item in enumerate(whole["output"]):
            events += [(name, fields | {"output_index": index}) for name, fields in _item_events(item)]
        events.append((whole["status"], {"response": whole}))
        numbered = [{"type": f"response.{name}", "sequence_number": n} | one for n, (name, one) in enumerate(events)]
        return writer.named_events(numbered, self.headers(sale))


def _output(sale: Sale) -> Iterator[Json]:
    generation, unique = sale.generation, sale.charge.request_id[-16:]
    if generation.reasoning:
        summary = [{"type": "summary_text", "text": generation.reasoning}]
        encrypts = "reasoning.encrypted_content" in (sale.question.body.get("include") or ())
        encrypted = {"encrypted_content": f"simulated-{unique}"} if encrypts else {}
        yield {"type": "reasoning", "id": f"rs_{unique}", "summary": summary} | encrypted
    if tool := sale.question.tool_for(generation.text):
        call = {"name": tool, "arguments": generation.text, "call_id": f"call_{unique}"}
        yield {"type": "function_call", "id": f"fc_{unique}", "status": "completed"} | call
    else:
        part = {"type": "output_text", "text": generation.text, "annotations": [], "logprobs": []}
        yield {"type": "message", "id": f"msg_{unique}", "status": "completed", "role": "assistant", "content": [part]}


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    place: Json = {"item_id": item["id"]}
    if item["type"] == "message":
        [part], place["content_index"] = item["content"], 0
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        yield from (("output_text.delta", place | {"delta": one, "logprobs": []}) for one in in_chunks(part["text"]))
        yield "output_text.done", place | {"text": part["text"], "logprobs": []}
        yield "content_part.done", place | {"part": part}
    elif item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield from (("function_call_arguments.delta", place | {"delta": one}) for one in in_chunks(item["arguments"]))
        yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
    else:
        yield "output_item.added", {"item": item | {"summary": []}}
    yield "output_item.done", {"item": item}


class Embeddings(OpenAIDialect):
    chat_path = "/v1/embeddings"
    generates = False

    def limit(self, question: Question, model: Model) -> int:
        if unknown := question.body.keys() - {"model", "input", "encoding_format", "dimensions", "user", "provider"}:
            raise Declined(Problem.BAD_REQUEST, f"Unknown parameter: '{min(unknown)}'.")
        return 1

    def answer(self, sale: Sale, writer: Writer) -> Reply:
        asked = sale.question.body
        size = asked.get("dimensions") or DIMENSIONS
        numbers = [size**-0.5] * size
        vector = (
            b64encode(pack(f"<{size}f", *numbers)).decode() if asked.get("encoding_format") == "base64" else numbers
        )
        count = len(embedding_inputs(asked["input"]))
        data = [{"object": "embedding", "index": index, "embedding": vector} for index in range(count)]
        body: Json = {"object": "list", "data": data, "model": sale.charge.model}
        if provider := self.envelope(sale, "list").get("provider"):
            body["provider"] = provider
        if sale.reports_usage:
            body["usage"] = {name: value for name, value in self.usage(sale).items() if "completion" not in name}
        return writer.json(200, body, self.headers(sale))


class OpenRouterResponses(Responses, OpenRouterDialect):
    pass


class OpenRouterEmbeddings(Embeddings, OpenRouterDialect):
    pass
