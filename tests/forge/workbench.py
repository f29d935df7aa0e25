"""A VS Code window in the browser, worked as a person would."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from harness.observing import wait_until


class Workbench:
    def __init__(self, page):
        self.page = page
        self.panel = page.frame_locator("iframe.webview[src*=webviewView]").frame_locator("#active-frame")
        self.comparison = page.frame_locator("iframe.webview:not([src*=webviewView])").frame_locator(
            "#active-frame"
        )
        self.message = self.panel.get_by_label("Message", exact=True)
        self.card = self.panel.get_by_role("alertdialog")
        self.notice = self.panel.locator(".notice")
        self.turn = self.panel.locator("article").last
        self.changes = self.panel.get_by_label("What I changed").last
        self.status = page.locator(".statusbar-item[id^='obsigen.']")
        self.icon = page.locator(".activitybar").get_by_role("tab", name=re.compile("Obsigen Forge"))
        self.editor = page.locator(".editor-instance .monaco-editor .view-lines")

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True).last

    def answer_dialog(self, name):
        self.page.locator(".monaco-dialog-box").get_by_role("button", name=name).first.click()

    def pick(self, text):
        self.page.locator(".quick-input-list .monaco-list-row", has_text=text).first.click()

    def quick_open(self, typed, text):
        self.page.locator(".command-center-center").click()
        self.page.locator(".quick-input-box input").fill(typed)
        # Until the filter has run, the rows are those of the history, and are about to be reused.
        expect(self.page.locator(".quick-input-list .highlight").first).to_be_visible()
        self.pick(text)

    def command(self, title):
        self.quick_open(f">{title}", title)

    def open_file(self, name):
        whole = re.compile(rf"^\s*{re.escape(name)}")  # prices.py is not test_prices.py
        self.quick_open(name, whole)
        expect(self.page.locator(".tab.active")).to_contain_text(whole)
        expect(self.page.locator(".editor-instance .monaco-diff-editor")).to_have_count(0)  # of the same name
        expect(self.page.locator(".editor-instance .monaco-editor.focused")).to_be_visible()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def send(self, text):
        self.message.fill(text)
        expect(self.button("Send")).to_be_enabled()
        self.message.press("Enter")
        expect(self.turn.locator(".request")).to_contain_text(text)

    def new_conversation(self):
        self.page.get_by_role("button", name="New Conversation").click()
        expect(self.panel.locator("article")).to_have_count(0)

    def reload(self):
        self.page.reload()
        expect(self.status).to_be_visible()

    def expect_in_sight(self, control):
        """All of it is inside the panel, once that has been laid out."""
        fits = (
            "(each) => { const box = each.getBoundingClientRect(); "
            "return box.width > 0 && box.left >= 0 && box.right <= innerWidth && box.bottom <= innerHeight }"
        )
        wait_until(lambda: control.evaluate(fits))

    def resize_panel(self, width):
        edge = self.page.locator(".part.sidebar").bounding_box()
        self.page.mouse.move(edge["x"] + edge["width"], 400)
        self.page.mouse.down()
        self.page.mouse.move(edge["x"] + width, 400, steps=2)
        self.page.mouse.up()


@contextmanager
def workbench(browser, server, folder):
    """The workbench logs errors of its own, so only those of the extension's panel fail the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 860}, reduced_motion="reduce")
    context.set_default_timeout(60_000)
    faults = []
    try:
        context.request.post(f"{server.url}/login", form={"password": server.password}, max_redirects=0)
        page = context.new_page()
        page.on("pageerror", lambda error: "panel.js" in (error.stack or "") and faults.append(error.stack))
        page.goto(f"{server.url}/?folder={folder}")
        yield Workbench(page)
    finally:
        context.close()
    assert faults == []
