"""The profiler's events, tables and trace."""

import json
from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import assert_same, counting, sample

import clarray


def profiled():
    data = sample((256, 256), "f4")
    with counting() as work, clarray.profile() as profile:
        x = clarray.asarray(data)
        y = np.exp(x)
        y = y + 1  # <script>alert("&")</script>
        float(y[0, 0])
        np.unwrap(x.astype("c8").real, period=3).byteswap()
        result = x * 2
    assert_same(result, data * 2)
    return profile, work


def events_at(profile, kind, text):
    return [each for each in profile.events if each.kind == kind and text in each.lines[-1].text]


def test_events_have_the_users_lines_bytes_and_times(device):
    profile, work = profiled()
    kernels = [event for event in profile.events if event.kind == "kernel"]
    assert len(kernels) == work.kernels_launched
    assert sum(event.kind == "build" for event in profile.events) == work.kernels_built
    (fused,) = events_at(profile, "kernel", "y = y + 1")
    assert (fused.name, fused.nbytes) == ("exp, add", 2 * 256 * 256 * 4)
    assert fused.lines[0].text == "y = np.exp(x)" and 0 < fused.seconds < profile.seconds
    assert sum(each.nbytes for each in events_at(profile, "copy", "asarray")) == 256 * 256 * 4
    assert [each.name for each in events_at(profile, "fallback", "byteswap")] == [
        "ndarray.byteswap"
    ]
    assert [each.name for each in events_at(profile, "flush", "float(")] == [
        "the host needs an array"
    ]
    assert events_at(profile, "kernel", "result = x * 2")
    assert profile.events[-1].kind == "kernel" and "the profile ended" in str(profile)


def test_source_text_stays_text(device, tmp_path):
    profile, _ = profiled()
    line, tags, texts = 'y = y + 1  # <script>alert("&")</script>', set(), []
    assert line in str(profile)
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(profile._repr_html_())
    assert tags == {"p", "table", "tr", "th", "td"} and any(line in text for text in texts)
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_bytes())["traceEvents"]
    assert len(events) == len(profile.events)
    (fused,) = (event for event in events if event["name"] == "exp, add")
    assert fused["ph"] == "X" and fused["ts"] > 0 and fused["args"]["lines"][-1].endswith(line)


def test_operators_are_listed_and_nothing_is_noted_afterwards(device):
    x = clarray.ones(50_000)
    op = clarray.compile(lambda x: (x * 3).sum(), x)
    with pytest.raises(ZeroDivisionError), clarray.profile() as profile:
        total = op(x)
        raise ZeroDivisionError
    assert events_at(profile, "kernel", "op(x)")[0].name == "multiply, add.reduce"
    count = len(profile.events)
    assert float(total + op(x)) == 300_000 and len(profile.events) == count
