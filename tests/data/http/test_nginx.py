"""nginx's logs, written here as its log module writes them, give the requests that were logged."""

import json
import re

import pytest

from ld50 import InputError, read_requests

TARGETS = ["/a?x=1", '/b?q="\\u0041\\', "/caf\xe9?\x01\x7f=100%", "/", "/-"]
LINES = [f"GET {target} HTTP/1.1".encode() for target in TARGETS]
AGENT = 'Agent/1.0 (X11; "quoted")'
COMMON = '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent'
COMBINED = COMMON + ' "$http_referer" "$http_user_agent"'
HEADERS = ((b"User-Agent", AGENT.encode()),)


def variables(number):
    """The requests are logged latest first."""
    path, mark, query = TARGETS[number].partition("?")
    return {
        "remote_addr": "2001:db8::1",
        "time_local": f"04/Mar/2025:09:00:{9 - number:02} +0100",
        "time_iso8601": f"2025-03-04T09:00:{9 - number:02}+01:00",
        "msec": f"1741075200.{9 - number}00",
        "request": LINES[number].decode(),
        "request_method": "GET",
        "request_uri": TARGETS[number],
        "uri": path,
        "is_args": mark,
        "args": query,
        "server_protocol": "HTTP/1.1",
        "scheme": "https",
        "host": "shop.example",
        "status": "200",
        "body_bytes_sent": "512",
        "http_user_agent": AGENT,
        "request_time": "0.012",
        "upstream_response_time": "0.004, 0.008",
        "request_body": "n=1&m=2",
    }


def written(value, escape):
    if escape == "json":
        return json.dumps(value or "", ensure_ascii=False)[1:-1]
    if escape == "none" or value is None:
        return "-" if value is None else value
    special = re.compile(rb'["\\\0-\x1f\x7f-\xff]')
    return special.sub(lambda byte: rb"\x%02X" % ord(byte[0]), value.encode()).decode()


def log_line(form, values, escape):
    return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda m: written(values.get(m[1] or m[2]), escape), form)


@pytest.fixture
def read(tmp_path):
    def requests_in(form, log_format=None, escape="default", more=b"", **options):
        lines = [log_line(form, variables(number), escape) for number in range(len(TARGETS))]
        (tmp_path / "access.log").write_bytes("\n".join([*lines, ""]).encode() + more)
        return read_requests(tmp_path / "access.log", log_format=log_format, **options)[::-1]

    return requests_in


@pytest.mark.parametrize("start", [COMBINED, "$host " + COMBINED, COMMON])
@pytest.mark.parametrize(
    "extra",
    [
        "$request_time",
        '"$http_x_forwarded_for" $request_time $upstream_response_time',
        'rt=$request_time urt="$upstream_response_time" [$host]',
    ],
)
def test_extra_fields_at_the_end_need_no_format(read, start, extra):
    requests = read(f"{start} {extra}")
    assert [request.line for request in requests] == LINES
    assert {request.headers for request in requests} == {() if start == COMMON else HEADERS}


@pytest.mark.parametrize("escape", ["default", "json", "none"])
@pytest.mark.parametrize(
    "form",
    [
        COMBINED,
        '[$time_iso8601] "$host" "$request" ${request_time}s 100% \u2192 "$http_user_agent"',
        '$time_local $request $upstream_response_time "$http_user_agent"',
        "$msec\t$request_method\t$request_uri\t$server_protocol\t$http_user_agent\t$remote_user",
        '$msec "$request_method $scheme://$host$request_uri $server_protocol" "$http_user_agent"',
        '$msec $request_method $uri$is_args$args $server_protocol "$http_user_agent"',
        '{"at":"$time_iso8601","path":"$uri","query":"$args","method":"$request_method",'
        '"status":$status,"protocol":"$server_protocol","agent":"$http_user_agent"}',
    ],
)
def test_a_format_of_its_own(read, form, escape):
    requests = read(form, f"log_format own escape={escape} '{form}';", escape)
    assert [request.line for request in requests] == LINES
    assert {request.headers for request in requests} == {HEADERS}


@pytest.mark.parametrize(
    "pasted",
    [
        '"$request"\t$msec; #',
        r"\"$request\"\t$msec; #",
        """'"$request"' '\\t$msec; #'""",
        """main '"$request"\\t$msec; #';""",
        """escape=default '"$request"\\t$msec; #'""",
        r""""\"$request\"\t" "$msec; #";""",
        """  log_format  main  '"${request}"\\t'  # it's timed\n     '$msec; #' ;\n""",
        """log_format main '"$request"\\t' $msec '; #';""",
    ],
)
def test_a_format_however_it_is_pasted(read, pasted):
    assert [request.line for request in read('"$request"\t$msec; #', pasted)] == LINES


def test_a_logged_body_and_a_malformed_request_are_kept(read):
    form = '"$request" "$request_body"'
    requests = read(form, form, more=b'"\\x16\\x03" "-"\n"-" "-"\n"" "-"\n')
    assert [request.body for request in requests[1:]] == [b"n=1&m=2"] * len(LINES)
    assert requests[0][1:] == (b"\x16\x03", (), b"")


@pytest.mark.parametrize(
    ("log_format", "cause"),
    [
        ("$remote_addr $status", r"Give log_format \$request"),
        ("log_format main '$request;", "No closing quotation"),
        ("log_format main escape=xml '$request';", "escape must be"),
        ('[$time_iso8601] "$request"', "line 1: this line does not fit"),
        (COMBINED.replace("$time_local", "$time_iso8601"), "line 1: this line does not fit"),
    ],
)
def test_a_wrong_format_is_refused(read, log_format, cause):
    with pytest.raises(InputError, match=cause):
        read(COMBINED, log_format)


@pytest.mark.parametrize(
    ("line", "cause"),
    [(b"a " * 2**20, "over 1,048,576 bytes"), (b"a " * 2**18, "neither")],
    ids=len,
)
def test_a_huge_line_is_refused_unparsed(read, line, cause):
    with pytest.raises(InputError, match=f"line 6: .*{cause}"):
        read(COMBINED, more=line)


def test_too_many_lines_are_refused(read, monkeypatch):
    monkeypatch.setattr("ld50.data.http.messages.MOST_PIECES", 4)
    with pytest.raises(InputError, match="limit of 4 lines"):
        read(COMBINED)


def test_a_line_of_many_words_is_refused_without_trying_every_split(read):
    form = " ".join(f"$field{number}" for number in range(30)) + ' "$request"'
    with pytest.raises(InputError, match="line 6: this line does not fit"):
        read(form, form, more=b"word " * 200)
