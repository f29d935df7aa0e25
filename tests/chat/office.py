"""A tenant, a scripted model and a logged-in Runtime with a terminal, sharing the folder "Quality"."""

import json
import os
import secrets
import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import httpx2
from playwright.sync_api import expect

from harness import tenant as tenants
from harness.desktop_opener import install_opener
from harness.device import PROGRAM, run_cli
from harness.linked import Foreground, log_in, running
from harness.model_server import ModelServer
from harness.observing import wait_until
from harness.terminal import Terminal
from tests.chat.local_lane import free_port

MODEL_KEY = "made-up-model-key"
VERIFY = "test ! -e broken"
# Keys that happen to be in the tenant's environment, and that no profile names.
_STRAY = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "made-up-stray-key")


class Office(ExitStack):
    def open(self, home):
        self.home = home
        self.folder = home / "Quality"
        self.folder.mkdir()
        self.model = self.enter_context(ModelServer())
        # The tenant finds only the model servers that a test installs, at a port of the test's own.
        self.programs = home.with_name("programs")
        self.programs.mkdir()
        self.ollama = f"http://127.0.0.1:{free_port()}"
        env = {"MODEL_KEY": MODEL_KEY, "PATH": str(self.programs), "OLLAMA_HOST": self.ollama, **_STRAY}
        self.tenant = self.enter_context(tenants.RunningTenant(home.with_name("tenant"), env=env))
        self.terminal = self.enter_context(Terminal())
        run_cli("share", self.folder, "--verify", VERIFY, "--allow", "sh script.sh")
        log_in(self.tenant, approve=self.tenant.admin.approve)
        self.opened = install_opener(home / "bin")
        self.runtime = self.enter_context(ExitStack())
        self.start_runtime()
        self.key = self.tenant.admin.make_key()
        self.api = self.api_for(self.key)
        return self

    def start_runtime(self):
        desktop = ("env", f"PATH={self.home}/bin:{os.environ['PATH']}", "WAYLAND_DISPLAY=made-up")
        self.running = self.runtime.enter_context(running(program=self.terminal.wrap([*desktop, *PROGRAM])))
        self.wait_for_device("Online")

    def wait_for_device(self, state):
        wait_until(lambda: self.tenant.admin.devices()[0]["state"] == state)

    def reset(self):
        for path in (*self.folder.iterdir(), *self.programs.iterdir()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        with closing(sqlite3.connect(self.tenant.data / "tenant.sqlite3", timeout=60)) as db:
            db.executescript("DELETE FROM chat_models; DELETE FROM chat_own_keys")
        self.model.models, self.model.key = ["scripted"], None
        self.model.script()
        self.configure()
        self.wait_for_device("Online")

    def configure(self, budgets=None, more="", **profile):
        profile = {"provider": "llama.cpp", "model": "scripted", "url": self.model.url, **profile}
        sections = {"budgets": budgets or {}, "models.local": profile}
        lines = [
            f"[{section}]\n" + "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())
            for section, values in sections.items()
        ]
        (self.tenant.data / "chat.toml").write_text("".join(lines) + more)

    @contextmanager
    def sharing(self, name, *options):
        """A second folder, for as long as the block lasts."""
        (folder := self.home / name).mkdir()
        run_cli("share", folder, *options)
        try:
            wait_until(lambda: name in self._offered())
            yield folder
        finally:
            run_cli("unshare", folder)
            shutil.rmtree(folder)
            wait_until(lambda: name not in self._offered())

    def _offered(self):
        return [each["name"] for each in self.api.get("/chat/api/options").json()["devices"][0]["folders"]]

    def api_for(self, key):
        headers = {"Authorization": f"Bearer {key}", "Connection": "close"}
        client = httpx2.Client(base_url=self.tenant.url, headers=headers, timeout=120, trust_env=False)
        return self.enter_context(client)

    def post(self, prompt="Do it", attach=None, **fields):
        files = [("attach", file) for file in (attach or {}).items()]
        return self.api.post("/chat/api/turns", data={"prompt": prompt, **fields}, files=files)

    def refusal(self, *arguments, **fields):
        response = self.post(*arguments, **fields)
        assert response.status_code in (400, 404, 409, 413), response.text
        return response.json()["error"]

    def start(self, *moves, **fields):
        self.model.script(*moves)
        response = self.post(**fields)
        assert response.status_code == 201, response.text
        return response.json()

    def news(self, started):
        return self.api.get(f"/chat/api/turns/{started['turn']}").json()

    def finish(self, started):
        return started | wait_until(lambda: (news := self.news(started))["state"] == "ended" and news, 180)

    def work(self, *moves, **fields):
        """A whole turn, as the JSON routes tell it."""
        return self.finish(self.start(*moves, **fields))

    def add_conversations(self, count):
        """Empty ones like the newest, put straight into the database."""
        columns = "user_id, device_id, folder, profile, destination, title, last_turn_at"
        newest = f"SELECT ?, {columns} FROM chat_conversations ORDER BY last_turn_at DESC LIMIT 1"
        with closing(sqlite3.connect(self.tenant.data / "tenant.sqlite3")) as db, db:
            ids = [[f"00000{secrets.token_hex(8)}"] for _ in range(count)]
            db.executemany(f"INSERT INTO chat_conversations (id, {columns}) {newest}", ids)

    def ask(self, *arguments):
        return Foreground("ask", *arguments, "--tenant", self.tenant.url, program=tenants.PROGRAM)

    def held_command(self):
        """A command that adds a line to runs.txt, then waits for `release`."""
        script = "echo ran >> runs.txt; while [ ! -e release ]; do sleep 0.1; done; echo released"
        (self.folder / "script.sh").write_text(script)
        return {"folder": "Quality", "command": "sh script.sh"}

    def wait_for_command(self):
        wait_until(
            lambda: (self.folder / "runs.txt").exists() and (self.folder / "runs.txt").read_text(), 180
        )

    def release(self):
        (self.folder / "release").touch()


def send(page, prompt="Do it"):
    """Type a request and press Enter; gives the new turn."""
    before = page.locator(".turn").count()
    page.get_by_label("Message").fill(prompt)
    page.get_by_label("Message").press("Enter")
    expect(page.locator(".turn")).to_have_count(before + 1)
    page.wait_for_load_state()  # A first message opens a new page, whose scripts load after its turn shows.
    return page.locator(".turn").nth(before)


def ended(turn):
    expect(turn).to_have_attribute("data-state", "ended")
    return turn


def assert_in_reach(page, element):
    """Neither it nor anything else needs scrolling sideways."""
    box = wait_until(element.bounding_box)  # it has none if the page has just drawn it anew
    assert 0 <= box["x"] <= box["x"] + box["width"] <= page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
