"""The real `serve` command, a client for its API, and the ways to use its page."""

import json
from urllib.parse import quote, urlsplit

import httpx
from playwright.sync_api import expect

from parts import wait_until


class Server:
    def __init__(self, cli, *arguments, port=0, **options):
        self.cli, self.process = cli, cli.start("serve", "--port", port, *arguments, **options)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.link = line.split()[-1]
        self.address, self.token = self.link.split("/?token=")
        self.port = urlsplit(self.address).port
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=f"{self.address}/api", headers=headers, trust_env=False, timeout=60)

    def __call__(self, method, path, body=None, status=200, **options):
        response = self.http.request(method, f"/teams{path}", json=body, **options)
        assert response.status_code == status, response.text
        return response.json() if "json" in response.headers["content-type"] else response.content

    def say(self, team, text):
        """The replies that came at once."""
        return [message["text"] for message in self("POST", f"/{quote(team)}/messages", {"text": text})[1:]]

    def said(self, team):
        return [message["text"] for message in self("GET", f"/{team}/messages") if message["sender"] == "team"]

    def begin(self, team, goal="Go"):
        self("PUT", f"/{team}/mode", {"mode": "team"})
        self.say(team, goal)

    def reaches(self, team, state):
        def round():
            found = self.http.get(f"/teams/{team}").json()
            return found if found.get("state") == state else None

        return wait_until(round)

    def events(self, team, **options):
        with self.http.stream("GET", f"/teams/{team}/events", **options) as response:
            yield from (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))

    def stop(self):
        self.process.terminate()
        return self.cli.finish(self.process, 130)

    def kill(self):
        self.process.kill()
        self.process.communicate()


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def submit(page, verb, **fields):
    for name, value in fields.items():
        page.locator(f"dialog [name={name}]").fill(value)
    press(page.locator("dialog"), verb)
    expect(page.locator("dialog")).to_have_count(0)


def tell(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def tab(page, name):
    page.locator(".tabs").get_by_role("link", name=name, exact=True).click()


def node(page, id, status):
    return page.locator(f".node[data-key={id}][data-status={status}]")
