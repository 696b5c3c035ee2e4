"""Read the link-layer frames of a pcap or pcapng file.

dpkt parses each header and block. Its own readers are not used: they know only the first interface
of a pcapng, pass over simple packet blocks, and say nothing of a file that is cut short.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from dpkt import Error, pcap, pcapng

from ld50.data.http.messages import UnreadableError

_SECTION = pcapng.PCAPNG_BT_SHB.to_bytes(4)
_BLOCKS = {
    pcapng.PCAPNG_BT_SHB: (pcapng.SectionHeaderBlock, pcapng.SectionHeaderBlockLE),
    pcapng.PCAPNG_BT_IDB: (pcapng.InterfaceDescriptionBlock, pcapng.InterfaceDescriptionBlockLE),
    pcapng.PCAPNG_BT_EPB: (pcapng.EnhancedPacketBlock, pcapng.EnhancedPacketBlockLE),
    pcapng.PCAPNG_BT_PB: (pcapng.PacketBlock, pcapng.PacketBlockLE),
}


class Frame(NamedTuple):
    """One captured packet, from its link layer on."""

    link_type: int
    data: bytes
    length: int
    """On the wire. A snapshot length may have cut `data` shorter."""


def frames(content: bytes) -> Iterator[Frame]:
    """Yield the frames of a capture, and raise UnreadableError where it stops making sense."""
    try:
        yield from (
            _pcapng_frames(content) if content.startswith(_SECTION) else _pcap_frames(content)
        )
    except (Error, struct.error, LookupError, ValueError):
        raise UnreadableError("the capture is cut short or damaged from here on") from None


def _pcap_frames(content: bytes) -> Iterator[Frame]:
    offset = len(pcap.FileHdr())
    layout = pcap.MAGIC_TO_PKT_HDR[int.from_bytes(content[:4])]
    file = (pcap.FileHdr if content.startswith(b"\xa1") else pcap.LEFileHdr)(content[:offset])
    link_type = file.linktype & 0xFFFF  # the upper bits describe the frames' checksums
    size = len(layout())
    while offset < len(content):
        header = layout(_slice(content, offset, size))
        yield Frame(link_type, _slice(content, offset + size, header.caplen), header.len)
        offset += size + header.caplen


def _pcapng_frames(content: bytes) -> Iterator[Frame]:
    interfaces: list[Any] = []
    for kind, order, data in _blocks(content):
        block: Any = _BLOCKS[kind][order == "<"](data) if kind in _BLOCKS else None
        if kind == pcapng.PCAPNG_BT_SHB:
            interfaces = []  # each section numbers its own
        elif kind == pcapng.PCAPNG_BT_IDB:
            interfaces.append(block)
        elif kind == pcapng.PCAPNG_BT_SPB:
            length, first = struct.unpack_from(f"{order}I", data, 8)[0], interfaces[0]
            yield Frame(first.linktype, data[12:-4][: min(length, first.snaplen or length)], length)
        elif block is not None:
            yield Frame(interfaces[block.iface_id].linktype, block.pkt_data, block.pkt_len)


def _blocks(content: bytes) -> Iterator[tuple[int, str, bytes]]:
    """Yield each block's type, its section's byte order as `struct` writes it, and its bytes."""
    offset, order = 0, "<"
    while offset < len(content):
        if content.startswith(_SECTION, offset):
            magic = int.from_bytes(_slice(content, offset + 8, 4))
            order = {pcapng.BYTE_ORDER_MAGIC: ">", pcapng.BYTE_ORDER_MAGIC_LE: "<"}[magic]
        kind, size = struct.unpack_from(f"{order}II", content, offset)
        data = _slice(content, offset, size)
        if size < 12 or data[4:8] != data[-4:]:  # a block ends with its size again
            raise ValueError("the two sizes of a block differ")
        yield kind, order, data
        offset += size


def _slice(content: bytes, offset: int, size: int) -> bytes:
    if offset + size > len(content):
        raise ValueError("the file ends early")
    return content[offset : offset + size]
