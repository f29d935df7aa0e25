"""Scenes in the editor: finding, reading and keeping what a turn made."""

import re

import docx
import openpyxl
from playwright.sync_api import expect

from harness.device import run_cli
from harness.model_server import Say, call
from harness.observing import wait_until
from tests.forge.scenes import edit, snap, write


def _office_files(folder):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Prices"
    for row in [("Item", "Cents"), ("Tea", 1250), ("Coffee", 1890), ("Cocoa", 990)]:
        workbook.active.append(row)
    workbook.save(folder / "prices.xlsx")
    document = docx.Document()
    document.add_paragraph("Payment is due within thirty days of the invoice.")
    document.add_page_break()
    document.add_paragraph("Goods stay ours until they are paid for.")
    document.save(folder / "terms.docx")


def shows_and_opens_documents(scene):
    code, model, home = scene.code, scene.model, scene.folder.parent
    for name in ("Sales", "Payroll"):
        (home / name).mkdir()
        (home / name / "note.txt").write_text(f"all about {name}")
        run_cli("share", home / name)
    _office_files(home / "Sales")
    cells = [
        {"cell": "B2", "value": 1300},
        {"cell": "B3", "value": 1950},
        {"cell": "B5", "formula": "=SUM(B2:B4)"},
    ]
    model.script(
        call("read_file", path="Payroll/note.txt"),
        call("edit_workbook", path="Sales/prices.xlsx", cells=cells),
        call("edit_file", path="Sales/terms.docx", edits=[{"old": "thirty", "new": "fourteen"}]),
        call("save_result", name="summary.md", content="Tea is dearer.\n"),
        call("run_command", folder="Sales", command="rm note.txt"),
        Say("I raised two prices in prices.xlsx, and wrote [a summary](~/Obsigen/summary.md)."),
    )
    code.new_conversation()
    code.button("shop").click()
    code.pick("Sales")
    code.page.locator(".quick-input-widget").get_by_role("button", name="OK").click()
    expect(code.button("shop, Sales")).to_be_visible()
    code.send("Raise the prices, and shorten the terms")
    code.button("Skip").click()  # the other folder's question comes here too
    places = ["~/Obsigen/summary.md", "~/Sales/prices.xlsx", "~/Sales/terms.docx"]
    wait_until(lambda: sorted(code.changes.locator(".file .subject").all_inner_texts()) == places)
    assert "all about Payroll" not in model.received[-1].text
    expect(code.turn.locator(".step", has_text="Payroll")).to_contain_text("picked for this conversation")

    code.button("a summary").click()
    expect(code.editor).to_contain_text(re.compile(r"Tea\sis\sdearer"))
    code.changes.locator(".file", has_text="terms.docx").click()
    expect(code.comparison.locator("del")).to_have_text("thirty")
    expect(code.comparison.locator("ins")).to_have_text("fourteen")
    snap(scene, "document")
    code.comparison.get_by_role("button", name="Read").click()
    expect(code.comparison.get_by_role("status")).to_have_text("Page 1 of 2")
    snap(scene, "reader")
    code.comparison.get_by_role("button", name="Next").click()
    expect(code.comparison.get_by_alt_text("Page 2")).not_to_have_js_property("naturalWidth", 0)
    expect(code.comparison.get_by_role("button", name="Next")).to_be_disabled()
    code.changes.locator(".file", has_text="prices.xlsx").click()
    expect(code.comparison.locator("tbody tr", has_text="B2").first.locator("th, td")).to_have_text(
        ["Prices", "B2", "1250", "1300"]
    )
    snap(scene, "workbook")
    code.comparison.get_by_role("button", name="Open").click()
    expect(code.panel.locator(".error")).to_contain_text("can't reach a desktop")  # as is true here
    code.command("View: Close All Editors")


def compares_before_a_save_of_the_same_length(scene):
    code, file = scene.code, scene.folder / "prices.py"

    def type_while_the_agent_edits(old, new):
        code.open_file("prices.py")
        expect(code.editor).to_contain_text(old)
        code.page.keyboard.type("#mine")
        expect(code.page.locator(".tab.active.dirty")).to_be_visible()
        scene.model.script(Say(calls=[edit("prices.py", (old, new))]), Say("Changed."))
        code.send(f"Make it {new}")
        code.button("Change").click()
        expect(code.changes).to_contain_text("prices.py")
        expect(code.turn.get_by_label("What I changed")).to_be_visible()
        code.editor.click()

    agents_side = code.page.locator(".monaco-diff-editor")
    code.new_conversation()
    type_while_the_agent_edits("0.19", "0.21")
    code.press("Control+s")
    expect(agents_side).to_contain_text("0.21")
    assert "0.21" in file.read_text()
    snap(scene, "not-saved")
    code.page.get_by_role("button", name="Overwrite").click()
    wait_until(lambda: "#mine" in file.read_text())
    code.command("View: Close All Editors")

    type_while_the_agent_edits("0.19", "0.07")
    code.command("File: Save All Files")
    expect(agents_side).to_contain_text("0.07")
    code.page.get_by_role("button", name="Take the other version").click()
    expect(code.page.locator(".tab.active.dirty")).to_be_visible()
    code.command("File: Save All Files")
    wait_until(lambda: "0.07" in file.read_text())
    code.command("View: Close All Editors")


def offers_buttons_after_an_apply(scene):
    code, file = scene.code, scene.folder / "offer.txt"
    run_cli("share", scene.folder, "--isolated")
    scene.model.script(write("offer.txt", "the agent's"), Say("Written."))
    code.new_conversation()
    code.send("Write an offer")
    expect(code.changes).to_contain_text("in a copy")
    file.write_text("mine")
    code.button("Discard").click()
    code.answer_dialog("Cancel")
    expect(code.changes).not_to_have_attribute("aria-busy", "true")
    code.button("Apply").click()
    expect(code.changes.get_by_role("status")).to_contain_text("offer.txt was left alone")
    expect(code.changes).not_to_contain_text("obsigen-runtime")
    code.button("Replace those too…").click()
    code.answer_dialog("Replace")
    expect(code.changes.get_by_role("status")).to_have_text("1 path applied.")
    assert file.read_text() == "the agent's"
    run_cli("share", scene.folder, "--no-isolated", "--ask", "outside")
