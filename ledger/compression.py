"""Zstandard, with the dictionary that the storage format fixes."""

import threading

import zstandard

# Part of the storage format: packs cannot be read with any other bytes here. A single reply is too short to
# compress well alone, and these are the words that nearly all of them repeat.
_DICTIONARY = zstandard.ZstdCompressionDict(
    b'{"type":"message","role":"assistant","content":[{"type":"text","text":"}],"stop_reason":"end_turn",'
    b'"input_tokens":,"output_tokens":,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,'
    b'"prompt_tokens_details":{"cached_tokens":0,"cache_write_tokens":0,"audio_tokens":0},"cost":0.000,"is_byok":false,'
    b'"cost_details":{"upstream_inference_cost":0.000,"upstream_inference_prompt_cost":0.000,'
    b'"upstream_inference_completions_cost":0.000},"completion_tokens_details":{"reasoning_tokens":0},'
    b'"system_fingerprint":null,"logprobs":null,"refusal":null,"reasoning":null,"native_finish_reason":"stop",'
    b"\ncontent-type: application/json\ncontent-length: \ndate: GMT\nserver: \nx-generation-id: gen-\n"
    b"x-request-id: \n\n"
    b'{"id":"chatcmpl-","object":"chat.completion","created":17,"model":"","provider":"","choices":[{"index":0,'
    b'"message":{"role":"assistant","content":""},"finish_reason":"stop"}],'
    b'"usage":{"prompt_tokens":,"completion_tokens":,"total_tokens":',
    dict_type=zstandard.DICT_TYPE_RAWCONTENT,
)


class _Codec(threading.local):
    """zstandard's contexts are costly to make and not safe to share between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, dict_data=_DICTIONARY).compress
        self.decompress = zstandard.ZstdDecompressor(dict_data=_DICTIONARY).decompress


_codec = _Codec()


def compress(data: bytes) -> bytes:
    # zstandard hands back a buffer of the uncompressed size, and a copy keeps only what is used of it.
    return bytes(memoryview(_codec.compress(data)))


def decompress(data: bytes) -> bytes:
    return _codec.decompress(data)
