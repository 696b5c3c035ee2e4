"""Generated HTTP traffic, and captures of it built in memory."""

import io

import dpkt
import numpy as np

GET = b"GET /shop?item=1 HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n\r\n"
POST = b"POST /cart HTTP/1.1\r\nHost: shop.example\r\nContent-Length: 10\r\n\r\nitem=2&n=3"


def dump(urls):
    return b"".join(b"GET %s HTTP/1.1\r\nHost: shop.example\r\n\r\n" % url.encode() for url in urls)


def shop_urls(count, seed=0):
    rng = np.random.default_rng(seed)
    pages = rng.choice(["item", "cart", "list", "help"], count)
    return [f"/shop/{page}?id={rng.integers(10**4)}&n={rng.integers(9)}" for page in pages]


def odd_urls(count):
    return [f"/shop/item?id={'%~'[n % 2] * (30 + 5 * n)}" for n in range(count)]


def packet(data, sequence, port=40000, flags=dpkt.tcp.TH_ACK, version=4):
    tcp = dpkt.tcp.TCP(sport=port, dport=8080, seq=sequence % 2**32, flags=flags, data=data)
    if version == 6:
        return dpkt.ip6.IP6(src=bytes(16), dst=bytes(16), nxt=6, plen=len(tcp), data=tcp)
    return dpkt.ip.IP(src=bytes(4), dst=bytes(4), p=6, data=tcp)


def capture(packets, writer=dpkt.pcap.Writer, link_type=1):
    file = io.BytesIO()
    output = writer(file, linktype=link_type)
    for time, ip in enumerate(packets):
        kind = b"\x86\xdd" if isinstance(ip, dpkt.ip6.IP6) else b"\x08\x00"
        header = {
            0: b"\x02\0\0\0",
            1: bytes(12) + kind,
            113: bytes(14) + kind,
            276: kind + bytes(18),
        }.get(link_type, b"")
        output.writepkt(header + bytes(ip), ts=time)
    return file.getvalue()
