"""Read plain HTTP requests from a pcap or pcapng capture, by reassembling its TCP streams."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ld50.core.errors import InputError
from ld50.core.source import OTHER_TRAFFIC
from ld50.data.http.messages import (
    NO_REQUEST,
    REQUEST_LINE_END,
    ByteStream,
    Request,
    Unreadable,
    check_pieces,
    parse_stream,
)

if TYPE_CHECKING:
    from ld50.data.http.packets import Segment

_MAGIC = ("a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a")
_SEQUENCE_NUMBERS = 2**32
_REQUEST_START = re.compile(rb"(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (/|http)")
_GAP = "the capture lacks bytes that this client sent (dropped, or cut by the snapshot length)"
_CONFLICT = "this packet's bytes differ from another's with the same addresses and sequence number"


def is_capture(content: bytes) -> bool:
    """Tell whether these bytes start like a pcap or pcapng file."""
    return content[:4].hex() in _MAGIC


def parse_capture(content: bytes, name: str) -> list[Request | Unreadable]:
    """Find the requests of every TCP stream, each loss, and the packets of other traffic."""
    if find_spec("dpkt") is None:
        raise InputError(f'{name} is a packet capture. To read it: pip install "ld50[pcap]".')
    from ld50.data.http.packets import segments

    found: list[Request | Unreadable] = []
    streams: dict[Any, list[Segment]] = defaultdict(list)
    opened_at: dict[Any, int] = {}
    recognisable, servers = set(), set()
    for count, item in enumerate(segments(content), 1):
        check_pieces(name, count, "packets")
        if isinstance(item, Unreadable):
            found.append(item)
            continue
        if item.opens:  # ports are used again, so a connection is known by its first number too
            opened_at[item.ends] = item.sequence
        streams[item.ends, opened_at.get(item.ends)].append(item)
        if item.data and len(item.data) >= min(item.length, len("OPTIONS http")):
            recognisable.update([item.ends, item.ends[::-1]])
        if item.data.startswith(b"HTTP/1."):
            servers.add(item.ends)
    for (ends, _), sent in streams.items():
        # A connection of which too little was captured to tell its protocol may be HTTP.
        is_client = ends[::-1] in servers or ends not in recognisable
        found += _requests(sent, is_client, is_server=ends in servers)
    return sorted(found, key=lambda item: item.place)


def _requests(
    sent: list["Segment"], is_client: bool, is_server: bool
) -> list[Request | Unreadable]:
    """Parse what one side of a connection sent. Its losses count only if it is an HTTP client."""
    found: list[Request | Unreadable] = []
    losses, unread = 0, set[int]()
    for part in _reassembled(sent):
        if isinstance(part, Unreadable):
            # A gap that cuts a request short is already counted.
            if part.cause != _GAP or not found or isinstance(found[-1], Request):
                found.append(part)
                losses += 1
            continue
        # Responses and other protocols start no request, and a capture can begin within one.
        first = part.request_after(-1)
        if not is_server and (hidden := REQUEST_LINE_END.search(part.data, 0, first)):
            cause = "this request follows other data in its packet, so its start is unknown"
            found.append(Unreadable(part.place(hidden.start()), cause))
        elif first and _REQUEST_START.match(part.data) and not is_server:
            found.append(Unreadable(part.place(0), "the request line is cut short or damaged"))
        elif not is_server:
            unread.update(part.places[: bisect_left(part.starts, first)])
        parsed = list(parse_stream(part, first))
        if parsed and isinstance(last := parsed[-1], Unreadable) and last.cause == NO_REQUEST:
            unread.update(part.places[part.places.index(last.place) :])  # as in a tunnel
        found += parsed
    found = list(_until_upgrade(found)) if is_client or len(found) > losses else []
    unread -= {item.place for item in found if isinstance(item, Unreadable)}
    return found + [Unreadable(packet, OTHER_TRAFFIC) for packet in unread]


def _until_upgrade(items: list[Request | Unreadable]) -> Iterator[Request | Unreadable]:
    """Drop the errors in what follows the opening of a tunnel or a WebSocket, as it is not HTTP."""
    upgraded = False
    for item in items:
        if isinstance(item, Request):
            names = (name.lower() for name, _ in item.headers)
            upgraded = item.line.startswith(b"CONNECT ") or b"upgrade" in names
        if isinstance(item, Request) or not (upgraded and item.cause in (NO_REQUEST, _GAP)):
            yield item


def _reassembled(sent: list["Segment"]) -> Iterator[ByteStream | Unreadable]:
    """Put segments in order, without retransmissions. Yield each unbroken run, and each loss."""
    origin = sent[0].sequence - _SEQUENCE_NUMBERS // 2  # numbers wrap around
    ordered = sorted(((s.sequence - origin) % _SEQUENCE_NUMBERS, s) for s in sent)
    data, starts, packets = bytearray(), list[int](), list[int]()
    # The stream is captured up to `end`, and the segment `farthest` shows it sent up to `reached`.
    end = next((offset for offset, s in ordered if s.length or s.opens), _SEQUENCE_NUMBERS)
    reached, farthest = end, 0
    for offset, segment in ordered:
        if segment.data and offset > end:
            if data:
                yield ByteStream(bytes(data), starts, packets, whole=False)
            yield Unreadable(farthest if reached > end else segment.packet, _GAP)
            data, starts, packets, end = bytearray(), [], [], offset
        repeated = segment.data[: end - offset]
        # A keep-alive repeats one byte, of any value.
        if len(segment.data) > 1 and not data.startswith(repeated, len(data) - (end - offset)):
            yield Unreadable(segment.packet, _CONFLICT)
        if fresh := segment.data[len(repeated) :]:
            starts.append(len(data))
            packets.append(segment.packet)
            data += fresh
            end += len(fresh)
        # An empty segment may follow a FIN, which takes up one sequence number.
        if (last := offset + (segment.length or -1)) > reached:
            reached, farthest = last, segment.packet
    if data:
        yield ByteStream(bytes(data), starts, packets, whole=False)
    if reached > end:
        yield Unreadable(farthest, _GAP)
