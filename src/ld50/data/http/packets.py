"""Decode a capture's frames into TCP segments."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import dpkt
from dpkt import ethernet

from ld50.core.source import OTHER_TRAFFIC
from ld50.data.http.messages import REQUEST_LINE, REQUEST_LINE_END, Unreadable, UnreadableError
from ld50.data.http.pcap import Frame, frames


class Segment(NamedTuple):
    """The TCP part of one packet."""

    packet: int
    ends: tuple[Any, Any]
    """The address and port of the sender, and of the receiver."""
    opens: bool
    sequence: int
    """The sequence number of the first byte of data."""
    data: bytes
    length: int
    """How many bytes of data were sent. The capture may hold fewer."""


def _raw_ip(data: bytes) -> Any:
    return dpkt.ip6.IP6(data) if data[:1] >= b"\x60" else dpkt.ip.IP(data)


_LINKS: dict[int, Callable[[bytes], Any]] = {
    1: ethernet.Ethernet,
    113: dpkt.sll.SLL,
    276: dpkt.sll2.SLL2,
    **dict.fromkeys((0, 108), dpkt.loopback.Loopback),
    **dict.fromkeys((12, 101, 228, 229), _raw_ip),
}
_VLAN_TYPES = (0x8100, 0x88A8, 0x9100, 0x9200)
_IP_TYPES = (ethernet.ETH_TYPE_IP, ethernet.ETH_TYPE_IP6)
_DAMAGED = "this packet's headers are cut short or damaged"


def segments(content: bytes) -> Iterator[Segment | Unreadable]:
    """Yield the TCP segments, and each packet that holds none or cannot be decoded."""
    fragments, packet = _Fragments(), 0
    try:
        for packet, frame in enumerate(frames(content), 1):
            try:
                if segment := _segment(packet, frame, fragments):
                    yield segment
            except UnreadableError as error:
                yield Unreadable(packet, str(error))
    except UnreadableError as error:
        yield Unreadable(packet + 1, str(error))
    for packet in fragments.unjoined():
        yield Unreadable(packet, "this IP packet lacks some of its fragments")


def _segment(packet: int, frame: Frame, fragments: "_Fragments") -> Segment | None:
    """Decode a frame. A reset, and a fragment that awaits others, give None."""
    ip = _ip_with_tcp(frame)
    payload = bytes(ip.data)
    # A sender that leaves segmentation to its network card states no length.
    length = _stated_length(ip) or len(payload) + max(frame.length - len(frame.data), 0)
    name, offset, more = _fragment_header(ip)
    if offset or more:
        if len(payload) < length:
            raise UnreadableError("this fragment of an IP packet is cut short")
        payload = fragments.add(packet, (ip.src, ip.dst, name), offset, more, payload)
        if not (length := len(payload)):
            return None
    try:
        tcp = dpkt.tcp.TCP(payload)
    except dpkt.Error:
        raise UnreadableError(_DAMAGED) from None
    if tcp.flags & dpkt.tcp.TH_RST and not tcp.data:  # its sequence number may be anything
        return None
    ends, opens = ((ip.src, tcp.sport), (ip.dst, tcp.dport)), bool(tcp.flags & dpkt.tcp.TH_SYN)
    return Segment(packet, ends, opens, tcp.seq + opens, tcp.data, length - 4 * tcp.off)


def _ip_with_tcp(frame: Frame) -> Any:
    """Find the IP packet that carries TCP, inside any VLAN tags and tunnels that dpkt knows."""
    if frame.link_type not in _LINKS:
        raise UnreadableError(
            f"this packet has link type {frame.link_type}, and ld50 reads only Ethernet, Linux "
            "cooked, loopback and raw IP"
        )
    layer = _decoded(_LINKS[frame.link_type], frame.data)
    while isinstance(layer, dpkt.Packet):
        if isinstance(layer, dpkt.icmp.ICMP | dpkt.icmp6.ICMP6):
            raise UnreadableError(OTHER_TRAFFIC)  # an error message only quotes a packet
        if isinstance(layer, dpkt.ip.IP | dpkt.ip6.IP6) and getattr(layer, "p", None) == 6:
            return layer
        layer = _inner_layer(layer)
    # Discovery protocols put a request straight into a datagram. Any other one is in a tunnel.
    if REQUEST_LINE_END.search(frame.data) and not (
        isinstance(layer, bytes) and REQUEST_LINE.match(layer)
    ):
        raise UnreadableError("this packet holds a request in a tunnel that ld50 cannot decode")
    raise UnreadableError(OTHER_TRAFFIC)


def _inner_layer(layer: Any) -> Any:
    if not isinstance(layer.data, bytes):
        return layer.data
    if isinstance(layer, ethernet.Ethernet):
        ether_type = getattr(layer, "vlan_tags", [layer])[-1].type
    else:
        ether_type = getattr(layer, "ethtype", 0)
    if ether_type in _IP_TYPES:
        raise UnreadableError(_DAMAGED)
    if ether_type in _VLAN_TYPES:  # dpkt stops after two tags, and reads them only on Ethernet
        return _decoded(ethernet.Ethernet, bytes(12) + ether_type.to_bytes(2) + layer.data)
    return layer.data


def _decoded(decode: Callable[[bytes], Any], data: bytes) -> Any:
    try:
        return decode(data)
    except Exception:  # dpkt's many protocols raise errors of many kinds
        raise UnreadableError(_DAMAGED) from None


def _stated_length(ip: Any) -> int:
    """Read the length of the payload from the IP header, or 0 if it states none."""
    if isinstance(ip, dpkt.ip.IP):
        return int(max(ip.len - 4 * ip.hl, 0))
    return int(max(ip.plen - sum(header.length for header in ip.all_extension_headers), 0))


def _fragment_header(ip: Any) -> tuple[int, int, bool]:
    """Read the packet's identification, this fragment's offset, and whether more follow."""
    if isinstance(ip, dpkt.ip.IP):
        return ip.id, 8 * ip.offset, bool(ip.mf)
    header = ip.extension_hdrs.get(dpkt.ip.IP_PROTO_FRAGMENT)
    return (0, 0, False) if header is None else (header.id, 8 * header.frag_off, header.m_flag)


class _Fragments:
    """Reassembles fragmented IP packets."""

    def __init__(self) -> None:
        self._waiting: dict[Any, dict[int, tuple[int, bool, bytes]]] = defaultdict(dict)

    def add(self, packet: int, key: Any, offset: int, more: bool, data: bytes) -> bytes:
        """Keep a fragment. Return the whole payload if it is complete, and otherwise nothing."""
        fragments, payload = self._waiting[key], bytearray()
        fragments[offset] = packet, more, data
        while len(payload) in fragments:
            _, more, data = fragments[len(payload)]
            payload += data
            if not more:
                del self._waiting[key]
                return bytes(payload)
            if not data:
                break
        return b""

    def unjoined(self) -> list[int]:
        """List the first packet of each set of fragments that is still incomplete."""
        return [min(fragments.values())[0] for fragments in self._waiting.values()]
