"""Plain HTTP requests from a pcap or pcapng capture."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from ld50.core.errors import InputError
from ld50.data.http.messages import Request, Stream, Unreadable, parse_stream

_MAGIC = ("a1b2c3d4", "d4c3b2a1", "a1b23c4d", "4d3cb2a1", "0a0d0d0a")
_SEQUENCE_NUMBERS = 2**32


class _Segment(NamedTuple):
    sequence: int
    packet: int
    data: bytes


def is_capture(content: bytes) -> bool:
    return content[:4].hex() in _MAGIC


def parse_capture(content: bytes, name: str) -> list[Request | Unreadable]:
    """The requests of every TCP stream, on any port, in the order of their first packets."""
    streams, found = _streams(content, name)
    for segments in streams:
        for run in _unbroken_runs(segments):
            # Responses and other protocols start no request, and a capture can begin within one.
            found += _until_upgrade(parse_stream(run, run.request_after(-1)))
    return sorted(found, key=lambda item: item.place)


def _until_upgrade(items: Iterator[Request | Unreadable]) -> Iterator[Request | Unreadable]:
    """What follows a tunnel's or a WebSocket's opening need not be HTTP, and is then no error."""
    upgraded = False
    for item in items:
        if isinstance(item, Request):
            names = (name.lower() for name, _ in item.headers)
            upgraded = item.line.startswith(b"CONNECT ") or b"upgrade" in names
        if isinstance(item, Request) or not upgraded:
            yield item


def _streams(content: bytes, name: str) -> tuple[list[list[_Segment]], list[Request | Unreadable]]:
    """The segments that each side of each connection sent, and the damage to the file."""
    try:
        import dpkt
    except ImportError:
        raise InputError(
            f'{name} is a packet capture. To read it: pip install "ld50[pcap]".'
        ) from None
    streams: dict[Any, list[_Segment]] = defaultdict(list)
    opened_at: dict[Any, int] = {}
    packet = 0
    try:
        capture = dpkt.pcap.UniversalReader(io.BytesIO(content))
        decode = _link_decoder(dpkt, capture.datalink(), name)
        for packet, (_, frame) in enumerate(capture, 1):
            ip, tcp = _ip_and_tcp(dpkt, decode, frame)
            if tcp is None:
                continue
            ends = ip.src, tcp.sport, ip.dst, tcp.dport
            opens = bool(tcp.flags & dpkt.tcp.TH_SYN)
            if opens:  # ports are used again, so a connection is known by its first number too
                opened_at[ends] = tcp.seq
            if tcp.data:
                segment = _Segment(tcp.seq + opens, packet, tcp.data)
                streams[ends, opened_at.get(ends)].append(segment)
    except InputError:
        raise
    except (dpkt.Error, ValueError):
        return list(streams.values()), [Unreadable(packet + 1, "the capture is cut short")]
    return list(streams.values()), []


def _link_decoder(dpkt: Any, link_type: int, name: str) -> Callable[[bytes], Any]:
    def bare_ip(frame: bytes) -> Any:
        return dpkt.ip6.IP6(frame) if frame[:1] >= b"\x60" else dpkt.ip.IP(frame)

    decoders = {
        1: dpkt.ethernet.Ethernet,
        113: dpkt.sll.SLL,
        276: dpkt.sll2.SLL2,
        **dict.fromkeys((0, 108), dpkt.loopback.Loopback),
        **dict.fromkeys((12, 101, 228, 229), bare_ip),
    }
    if link_type not in decoders:
        raise InputError(
            f"{name} has link type {link_type}. ld50 reads Ethernet, Linux cooked, loopback and "
            "raw IP captures."
        )
    return decoders[link_type]  # type: ignore[no-any-return]


def _ip_and_tcp(dpkt: Any, decode: Callable[[bytes], Any], frame: bytes) -> tuple[Any, Any]:
    """The innermost of each, through any VLAN tags and tunnels that dpkt knows."""
    try:
        layer = decode(frame)
    except dpkt.Error:
        return None, None
    while isinstance(layer, dpkt.Packet):
        if isinstance(layer.data, dpkt.tcp.TCP):
            return layer, layer.data
        layer = layer.data
    return None, None


def _unbroken_runs(segments: list[_Segment]) -> Iterator[Stream]:
    """A stream in order and without retransmissions, split where packets are missing."""
    origin = segments[0].sequence - _SEQUENCE_NUMBERS // 2  # numbers wrap around
    ordered = sorted(((s.sequence - origin) % _SEQUENCE_NUMBERS, *s[1:]) for s in segments)
    runs: list[list[tuple[int, bytes]]] = []
    end = -1
    for offset, packet, data in ordered:
        if offset > end:
            runs.append([])
            end = offset
        if fresh := data[end - offset :]:
            runs[-1].append((packet, fresh))
            end += len(fresh)
    for run in runs:
        packets, pieces = zip(*run, strict=True)
        starts = list(accumulate(map(len, pieces[:-1]), initial=0))
        yield Stream(b"".join(pieces), starts, packets, whole=False)
