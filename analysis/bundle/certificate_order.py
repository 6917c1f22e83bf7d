"""Authorities list a timestamp's certificates in chain order, and rfc3161-client reads only DER's sorted order."""

_CONTEXT_0 = 0xA0
Span = tuple[int, int, int]  # where an element starts, where its content starts, and where it ends


def with_sorted_certificates(response: bytes) -> bytes:
    """No signature covers their order. Anything that is not such a response is left for the decoder to refuse."""
    try:
        element = (0, 0, len(response))
        for index in (0, 1, 1, 0):  # the response, its token, the token's content, the signed data
            element = _members(response, element)[index]
        certificates = next(one for one in _members(response, element) if response[one[0]] == _CONTEXT_0)
        ordered = sorted(response[start:end] for start, _, end in _members(response, certificates))
    except (IndexError, StopIteration):
        return response
    return response[: certificates[1]] + b"".join(ordered) + response[certificates[2] :]


def _members(data: bytes, parent: Span) -> list[Span]:
    members, (_, start, last) = [], parent
    while start < last:
        content, length = start + 2, data[start + 1]
        if length & 0x80:
            content += length & 0x7F
            length = int.from_bytes(data[start + 2 : content])
        if content + length > last:
            raise IndexError("an element runs past its parent")
        members.append((start, content, content + length))
        start = content + length
    return members
