import gzip
import sys
from itertools import pairwise

import dpkt
import numpy as np
import pytest
from traffic_samples import GET, POST, capture, packet

from ld50 import InputError
from ld50.core.source import ReadOptions
from ld50.data.http import read_requests
from ld50.data.http.traffic import read_traffic

LOGGED = b'192.0.2.1 - - [17/May/2015:10:05:%02d +0000] "%s" 200 5'


@pytest.fixture
def read(tmp_path):
    def requests_in(content, **options):
        (tmp_path / "traffic").write_bytes(content)
        return read_requests(tmp_path / "traffic", **options)

    return requests_in


def whole(requests):
    return [request.payload(headers=True) for request in requests]


@pytest.mark.parametrize(
    "content",
    [
        POST + GET,
        POST + b"\r\n\r\n" + GET + b"\n",
        (POST + b"\r\n" + GET).replace(b"\r", b""),
        b"\xef\xbb\xbf\r\n" + POST + GET,
        POST + GET.rstrip(),
        POST + GET[:-2],
        gzip.compress(POST + GET),
    ],
)
def test_a_dump_gives_the_same_requests_however_it_was_saved(read, content):
    assert whole(read(content)) == [POST, GET]


def test_a_utf_16_dump_needs_its_encoding(read, tmp_path):
    with pytest.raises(InputError, match="encoding=utf-16"):
        read(GET.decode().encode("utf-16"))
    traffic = read_traffic(tmp_path / "traffic", ReadOptions(encoding="utf-16"))
    assert whole(traffic.requests) == [GET]


def test_bodies_are_framed_and_never_searched_for_requests(read):
    nested = b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s" % (len(GET), GET)
    chunked = b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"
    requests = read(nested + chunked + GET)
    assert [(r.place, r.body) for r in requests] == [(1, GET), (8, b"abc"), (17, b"")]


@pytest.mark.parametrize(
    "odd",
    [
        b"GET /caf\xe9?q=<'\"> HTTP/1.0\r\n\r\n",
        b"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
        b"UNHEARD /a HTTP/1.1\r\nHost: a\r\n\r\n",
        b"GET /a HTTP/2\r\nHost: a\r\n\r\n",
        b"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    ],
)
def test_a_dump_keeps_request_lines_that_a_server_would_refuse(read, odd):
    assert whole(read(GET + odd + GET)) == [GET, odd, GET]


@pytest.mark.parametrize(
    ("content", "place"),
    [(GET + b"stray words\r\n" + GET, 5), (GET + GET[:-2] + GET, 5), (GET + GET + POST[:-1], 9)],
)
def test_a_broken_request_stops_with_its_line_or_is_skipped(read, content, place):
    with pytest.raises(InputError, match=f"line {place}: .*skip_invalid=True"):
        read(content)
    with pytest.warns(UserWarning, match="left out: 1"):
        assert whole(read(content, skip_invalid=True)) == [GET, GET]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "no HTTP requests"), (b"a,b\n1,2\n", "line 1: this is neither")]
)
def test_other_files_are_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content, skip_invalid=True)


def test_a_log_is_put_in_time_order_and_unescaped(read):
    lines = [
        LOGGED % (9, rb"GET /\xe9\"x HTTP/1.1") + b' "-" "agent \xc3\xa9"',
        LOGGED % (5, b"-"),
        b"",
        b"shop.example:80 " + LOGGED % (1, b"GET /a HTTP/1.1") + b' "/from" "cut sho',
        LOGGED % (1, b"GET /b HTTP/1.1"),
    ]
    requests = read(b"\r\n".join(lines))
    assert [request.place for request in requests] == [4, 5, 1]
    assert whole(requests) == [
        b"GET /a HTTP/1.1\r\nReferer: /from\r\nUser-Agent: cut sho\r\n\r\n",
        b"GET /b HTTP/1.1\r\n\r\n",
        b'GET /\xe9"x HTTP/1.1\r\nUser-Agent: agent \xc3\xa9\r\n\r\n',
    ]


def test_a_log_in_its_own_format(read):
    assert read(b"GET /a?b=1 200\n", log_format="%m %U%q %>s")[0].line == b"GET /a?b=1"
    for form, cause in (
        ("%h", "Give log_format %r"),
        ("%r %J", "Check log_format"),
        ("%t %r", "does not fit"),
    ):
        with pytest.raises(InputError, match=cause):
            read(b"GET /a?b=1 200\n", log_format=form)


@pytest.mark.parametrize("writer", [dpkt.pcap.Writer, dpkt.pcapng.Writer])
@pytest.mark.parametrize(("link", "ip"), [(0, 4), (1, 4), (1, 6), (101, 6), (113, 4), (276, 4)])
def test_captures_of_each_kind(read, writer, link, ip):
    packets = [packet(GET, 1, 1, version=ip), packet(POST, 1, 2, version=ip)]
    assert whole(read(capture(packets, writer, link))) == [GET, POST]


@pytest.mark.parametrize("seed", range(20))
def test_streams_survive_reordering_repeats_and_wrapping_numbers(read, seed):
    rng = np.random.default_rng(seed)
    stream, first = POST + GET + POST, 2**32 - 50
    cuts = [0, *sorted(rng.choice(range(1, len(stream)), 25, replace=False)), len(stream)]
    pieces = [(a, b + rng.integers(3)) for a, b in pairwise(cuts)]
    packets = [packet(stream[a:b], first + int(a)) for a, b in rng.permutation(pieces * 2)]
    assert sorted(whole(read(capture(packets)))) == [GET, POST, POST]


@pytest.mark.filterwarnings("ignore:.*packets passed over")
def test_only_requests_are_taken_from_a_capture(read):
    tunnel = b"CONNECT shop.example:443 HTTP/1.1\r\n\r\n"
    packets = [
        packet(b"d=of+an+earlier+body+1", 0),
        packet(GET, 22),
        packet(b"HTTP/1.1 200 OK\r\n\r\n", 0, port=1),
        packet(tunnel, 0, port=2),
        packet(b"\x16\x03\x01", len(tunnel), port=2),
        packet(b"", 21, flags=dpkt.tcp.TH_SYN),
        packet(POST, 22),
    ]
    assert whole(read(capture(packets))) == [GET, tunnel, POST]


@pytest.mark.filterwarnings("ignore:.*packets passed over")
def test_a_lost_packet_is_never_papered_over(read):
    content = capture([packet(GET[:30], 0), packet(GET[40:], 40), packet(POST, len(GET))])
    with pytest.raises(InputError, match="packet 1: the request is cut short"):
        read(content)
    with pytest.warns(UserWarning, match="left out"):
        assert whole(read(content, skip_invalid=True)) == [POST]


def test_unusable_captures_say_why(read, monkeypatch):
    two = capture([packet(GET, 0), packet(GET, len(GET))])
    for content, cause in [
        (two[: -len(GET) - 60], "packet 2: the capture is cut short"),
        (capture([packet(b"\x16\x03\x01", 0)]), "Encrypted"),
        (capture([packet(GET, 0)], link_type=105), "link type 105"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(content)
    monkeypatch.setitem(sys.modules, "dpkt", None)
    with pytest.raises(InputError, match=r"ld50\[pcap\]"):
        read(two)
