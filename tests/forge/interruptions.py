"""Scenes in the editor: something happens while a turn is at work."""

import threading

from playwright.sync_api import expect

from harness.device import run_cli
from harness.model_server import Say, call
from harness.observing import wait_until
from tests.forge.scenes import run, runtimes, sleeper, snap, write
from tests.forge.workbench import Workbench

TABLE = """| Article number | Description of the goods | Warehouse | In stock | Price | Total |
|---|---|---|---|---|---|
| 4711-0815 | Darjeeling first flush | Rotterdam | 1250 | 12.50 | 15625.00 |"""
COUNT_LINES = """(cell) => {
    const text = new Range();
    text.selectNodeContents(cell);
    return text.getClientRects().length;
}"""


def keeps_a_running_turn_in_sight_at_any_width(scene):
    code = scene.code
    scene.model.script(write("stock.txt", "1250"), Say(TABLE, run("sleep 600").calls))
    code.new_conversation()
    code.send("Count the stock")
    command = sleeper(scene)
    number = code.turn.get_by_role("cell", name="1250")
    for width in (300, 200):
        code.resize_panel(width)
        wait_until(lambda width=width: code.panel.locator("body").evaluate("() => innerWidth") <= width)
        assert wait_until(lambda: number.evaluate(COUNT_LINES)) == 1
        code.expect_in_sight(code.turn.locator("table"))
        code.expect_in_sight(code.button("Stop"))
    snap(scene, "narrow")

    code.new_conversation()
    elsewhere = code.panel.get_by_label("Running in another conversation")
    expect(elsewhere).to_contain_text("Count the stock")
    expect(code.status).to_contain_text("turn running")
    code.expect_in_sight(code.button("Stop"))
    snap(scene, "narrow-elsewhere")
    code.button("Show").click()
    expect(code.turn).to_contain_text("Darjeeling")
    code.new_conversation()
    code.button("Stop").click()
    expect(elsewhere).to_have_count(0)
    assert not command.is_running()
    code.resize_panel(470)


def keeps_a_draft_over_a_reload(scene):
    code = scene.code
    code.message.fill("Only look")
    code.panel.get_by_text("Plan", exact=True).click()
    code.page.wait_for_timeout(1000)  # as long as a person takes to reach for F5
    code.reload()
    expect(code.message).to_have_value("Only look")
    expect(code.panel.get_by_role("radio", name="Plan")).to_be_checked()
    code.panel.get_by_text("Code", exact=True).click()


def ends_a_turn_on_a_pause(scene):
    code = scene.code
    scene.model.script(Say("Next", hold=threading.Event()))
    code.send("Take your time")
    expect(code.turn).to_contain_text("Next")
    run_cli("pause")
    expect(code.turn.locator(".reason")).to_contain_text("paused")
    code.button("Resume").click()
    expect(code.notice).to_have_count(0)


def stops_and_undoes_with_no_tenant(scene):
    code, folder = scene.code, scene.folder
    scene.model.script(write("draft.txt", "one"), Say("Next", hold=threading.Event()))
    code.send("Draft the newsletter")
    expect(code.turn).to_contain_text("Next")
    code.panel.get_by_text("Plan", exact=True).click()
    code.message.fill("Half a thought")
    code.open_file("README.md")
    code.button("Attach").click()
    code.pick("The open file")
    expect(code.button("Remove README.md")).to_be_visible()
    scene.tenant.stop()
    try:
        expect(code.turn.locator(".progress")).to_contain_text("Waiting for the tenant")
        code.button("Stop").click()
        expect(code.turn.locator(".reason")).to_have_text("You stopped this turn.")
        expect(code.changes).to_contain_text("draft.txt")
        code.reload()
        expect(code.notice).to_contain_text("The tenant is out of reach")
        expect(code.panel.locator(".device-turns")).to_contain_text("Draft the newsletter")
        code.changes.get_by_role("button", name="draft.txt created").click()
        expect(code.page.locator(".monaco-diff-editor .editor.modified")).to_contain_text("one")
        snap(scene, "offline")
        code.button("Undo turn").click()
        wait_until(lambda: not (folder / "draft.txt").exists())
    finally:
        scene.model.script(call("delete_path", path="shop/stock.txt"), Say("Deleted."))
        scene.tenant.start()
    expect(code.turn.locator(".reason")).to_have_text("You stopped this turn.")
    expect(code.button("Send")).to_be_enabled()
    assert (folder / "stock.txt").exists()
    expect(code.message).to_have_value("Half a thought")
    expect(code.panel.get_by_role("radio", name="Plan")).to_be_checked()
    code.button("Remove README.md").click()
    code.panel.get_by_text("Code", exact=True).click()


def shares_a_turn_with_a_second_window(scene):
    """The first window's Runtime holds the link, and so runs the second's command."""
    first = scene.code
    second = Workbench(first.page.context.new_page())
    second.page.goto(first.page.url)
    expect(second.status).to_contain_text("online")
    second.command("Obsigen: New Conversation")
    expect(second.notice).to_contain_text("What shall we do")
    scene.model.script(run("sleep 600"))
    second.send("Build it")
    command = sleeper(scene)
    first.button("Show").click()
    expect(first.turn).to_contain_text("Build it")
    first.reload()
    expect(first.turn).to_contain_text("Build it")
    expect(first.button("Stop")).to_be_visible()
    assert command.is_running()
    second.page.goto("about:blank")
    expect(first.turn.locator(".reason")).to_contain_text("window was closed or reloaded")
    wait_until(lambda: not command.is_running())
    second.page.close()


def ends_a_turn_whose_runtime_is_killed(scene):
    code = scene.code
    scene.model.script(Say("Next", hold=threading.Event()))
    code.send("Think it over")
    expect(code.turn).to_contain_text("Next")
    for process in runtimes(scene):
        if "editor" in process.cmdline():
            process.kill()
    expect(code.turn.locator(".reason")).to_contain_text("Runtime stopped")
    expect(code.status).to_have_text("Obsigen: online · network localhost")
