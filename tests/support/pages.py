"""Reading the dashboard's pages without a browser."""

import html
import json
import os
import re
import subprocess

from tests.support.server import GUARDCAL, environment


def page_of(stream, below="", **query):
    params = {"detector": stream.detector, **query}
    reply = stream.server.http.get(f"/streams/{stream.source}{below}", params=params)
    assert reply.status_code == 200, stream.server.log
    return reply.text


def overview_of(stream, **query):
    return text_of(stream.server.http.get("/", params={"q": stream.source, **query}).text, "main")


def paste(command, **settings):
    """Runs it in a shell, as a user would."""
    env = environment(**settings)
    env["PATH"] = f"{GUARDCAL.parent}{os.pathsep}{env['PATH']}"
    done = subprocess.run(["sh", "-c", command], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def text_of(page, tag, id=""):
    """Of the first such element, which must not hold another, with single spaces."""
    inside = re.search(rf"<{tag}\b[^>]*{id and f'id=.{id}.'}[^>]*>(.*?)</{tag}>", page, re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inside[1])).split())


def plots(page):
    found = re.findall(r'<canvas id="(\w+)"[^>]*data-plot="([^"]*)"', page)
    return {name: json.loads(html.unescape(data)) for name, data in found}


def points(plot, role):
    [series] = (series for series in plot["series"] if series["role"] == role)
    return [point for point in series["points"] if point["tip"]]
