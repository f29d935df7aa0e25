"""The page sends what it shows, follows other tabs, and leads to the result, at desktop and phone width."""

import shlex
import threading

from obsigen_tenant.evaluation.tasks import document, stock, workbook
from playwright.sync_api import expect

from harness.device import run_cli
from harness.model_server import Say, Silence, call
from harness.observing import tree, wait_until
from tests.chat.office import assert_in_reach, ended, send
from tests.chat.test_long_work_in_the_page import attach
from tests.chat.test_review_in_the_page import come_back, confirm, opened, write
from tests.support.browser import keep_picture


def test_a_draft_comes_back_whole_and_only_what_is_shown_is_sent(office, any_page):
    page, box = any_page, any_page.get_by_label("Message")
    with office.sharing("Sales"), office.sharing("Pay"):
        page.reload()
        box.fill("Compare them")
        box.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Pick one or more folders")
        for choice in ("Sales", "Pay", "Plan"):
            page.get_by_label(choice, exact=True).check()
        for name in ("dropped.txt", "kept.txt"):
            attach(page, name)
        page.get_by_role("button", name="Remove dropped.txt").click()
        page.reload()
        expect(page.locator(".attached li")).to_have_text(["kept.txt×"])
        page.goto(f"{office.tenant.url}/chat/search")
        page.go_back()
        expect(page.locator(".attached li")).to_have_text(["kept.txt×"])
        assert_in_reach(page, page.get_by_label("Pay"))
        keep_picture(page, "new")

        office.model.script(call("propose_plan", items=["Write a.txt"]), Say("Shall I?"), Say("Then not."))
        held = []
        page.route("**/chat/token", lambda route, _: held.append(route), times=1)
        box.press("Enter")
        box.press_sequentially(" No, not that")
        wait_until(lambda: page.wait_for_timeout(10) or held)[0].continue_()
        plan = ended(page.locator(".turn"))
        expect(plan.locator(".request :is(p, .mark)")).to_have_text(
            ["Compare them", "Plan · read-only", "kept.txt"]
        )
        expect(page.get_by_role("heading", level=1)).to_contain_text("Sales, Pay")
        assert "in kept.txt" in office.model.received[0].text

        expect(plan.get_by_role("button", name="Accept plan")).to_be_visible()
        expect(box).to_have_value("No, not that")
        page.get_by_label("Plan", exact=True).press("Enter")
        expect(ended(page.locator(".turn").nth(1)).locator(".request")).to_have_text(
            "No, not that Plan · read-only"
        )
        expect(box).to_be_empty()


def test_a_second_tab_is_live_escape_closes_search_and_a_hung_review_blocks_nothing(office, any_page):
    page = any_page
    office.model.script(Say("Hello."))
    ended(send(page))
    hold = threading.Event()
    office.start(
        write("Quality/a.txt", "a"), Say("Half", hold=hold), conversation=page.url.rpartition("/")[2]
    )
    office.model.review = Silence()
    turn = page.locator(".turn").nth(1)
    expect(turn.locator(".draft")).to_have_text("Half")
    expect(page.locator(".conversations [aria-current]")).to_contain_text("At work")
    page.get_by_role("searchbox").fill("lot")
    page.keyboard.press("Escape")
    expect(page.get_by_role("searchbox")).to_be_empty()
    hold.set()

    expect(turn).to_have_attribute("data-phase", "reviewing")
    expect(turn).not_to_contain_text("You stopped")
    assert_in_reach(page, turn.get_by_role("button", name="Stop"))
    confirm(office, turn, "Undo turn")
    expect(turn.locator(".standing")).to_have_text("Undone")
    assert tree(office.folder) == {}


def test_a_stop_that_did_not_reach_the_tenant_is_sent_again(office, page):
    office.model.script(Silence())
    turn = send(page)
    page.route("**/stop", lambda route: route.abort(), times=2)
    turn.get_by_role("button", name="Stop").click()
    expect(ended(turn)).to_contain_text("You stopped this turn.")


def test_a_turn_that_was_paused_before_any_change_is_not_said_to_have_lost_its_copies(office, page):
    office.model.script(call("run_command", folder="Quality", command="rm none.txt"))
    turn = send(page)
    office.terminal.question()
    run_cli("pause")
    try:
        expect(ended(turn).locator(".changes")).to_contain_text("Your computer was paused")
        assert "no longer keeps" not in turn.inner_text()
    finally:
        run_cli("resume")
    office.wait_for_device("Online")


def test_a_partial_apply_and_a_discard_leave_the_truth_and_undo(office, any_page):
    with office.sharing("Trial", "--isolated") as trial:
        come_back(any_page)
        any_page.get_by_label("Trial").check()
        any_page.get_by_label("Quality").uncheck()
        office.model.script(write("Trial/a.txt", "a"), write("Trial/b.txt", "b"), Say("Done."))
        turn = ended(send(any_page))
        (trial / "b.txt").write_text("mine")
        confirm(office, turn, "Apply to my folder")
        expect(turn.locator(".standing")).to_have_text("Partly applied")
        confirm(office, turn, "Discard")
        expect(turn.locator(".standing")).to_have_text("Partly applied, the rest discarded")
        expect(turn.locator(".answer")).to_contain_text("What is in your folder stays")
        expect(turn.locator(".file summary")).to_have_text(
            ["created Trial/a.txt", "created Trial/b.txt discarded"]
        )
        confirm(office, turn, "Undo turn")
        expect(turn.locator(".standing").last).to_have_text("Undone")
        assert tree(trial) == {"b.txt": "mine"}


def test_a_turn_with_a_plain_folder_and_two_applies_is_undone_whole(office, page):
    with office.sharing("Trial", "--isolated") as trial:
        come_back(page)
        page.get_by_label("Trial").check()
        page.get_by_label("Quality").check()
        office.model.script(
            *(write(path, "new") for path in ("Quality/q", "Trial/a", "Trial/b")), Say("Done.")
        )
        turn = ended(send(page))
        marks, standing = turn.locator(".file summary .mark"), turn.locator(".standing")
        (trial / "b").write_text("mine")
        confirm(office, turn, "Apply to my folder")
        expect(marks).to_have_text(["in a copy"])
        run_cli("apply", ended(turn).get_attribute("id"), "--force")
        come_back(page)
        expect(standing).to_have_text(["Applied"])
        expect(marks).to_have_count(0)

        confirm(office, turn, "Undo turn")
        office.terminal.answer("s")
        expect(turn.locator(".answer")).to_contain_text("1 path put back on your computer. The rest was not")
        expect(standing).to_have_text(["Applied", "Partly undone"])
        expect(marks).to_have_text(["undone"])
        assert "Quality/q" in confirm(office, opened(turn, "Quality/q"), "Undo this file")
        expect(marks).to_have_count(2)
        confirm(office, ended(turn), "Undo turn")
        expect(standing).to_have_text(["Applied", "Undone"])
        assert (tree(office.folder), tree(trial)) == ({}, {"b": "mine"})

        confirm(office, ended(turn), "Redo turn")
        office.terminal.answer("y")
        office.terminal.answer("y")
        expect(turn.locator(".answer")).to_have_text("3 paths redone on your computer.")
        assert (tree(office.folder), tree(trial)) == ({"q": "new"}, {"a": "new", "b": "new"})

        (office.folder / "q").write_text("mine")
        turn.locator(".file", has_text="Quality/q").evaluate("file => file.open = true")
        confirm(office, turn.locator(".file", has_text="Quality/q"), "Undo this file")
        expect(turn.locator(".answer")).to_contain_text("To put them back all the same")
        run_cli(*shlex.split(turn.locator(".answer code").last.inner_text())[1:])
        assert (tree(office.folder), tree(trial)) == ({}, {"a": "new", "b": "new"})


def test_a_result_is_linked_compared_read_and_opened(office, any_page):
    page, report = any_page, "Quality/Supplier report.pdf"
    (office.folder / "stock.xlsx").write_bytes(workbook(stock(12)))
    (office.folder / "letter.docx").write_bytes(document("We will meet the supplier in Room 4 on Monday."))
    (office.folder / "notes.txt").write_text("Lot 17")
    lots = "".join(f"\n\nLot {number} was checked and found in order." for number in range(1, 50))
    office.model.script(
        call(
            "edit_workbook", path="Quality/stock.xlsx", cells=[{"sheet": "Stock", "cell": "B3", "value": 75}]
        ),
        call("edit_file", path="Quality/letter.docx", edits=[{"old": "4 on Monday", "new": "9 on Friday"}]),
        call("move_path", source="Quality/notes.txt", destination="Quality/visit.txt"),
        call("create_document", path=report, markdown=f"# Supplier report{lots}"),
        Say(
            "I corrected stock.xlsx, moved the meeting and wrote [the report](Quality/Supplier%20report.pdf)."
        ),
    )
    turn = ended(send(page, "Correct the stock count, move the meeting, and write the supplier report"))
    expect(turn.locator(".steps a")).to_have_text(["stock.xlsx", "the report"])
    expect(turn.locator(".file summary").last).to_have_text("renamed Quality/notes.txt → Quality/visit.txt")
    expect(turn.locator(".steps .cells td")).to_contain_text(["B3", "12", "75"])
    expect(turn.locator(".steps ins")).to_have_text("9 on Friday.")
    book = opened(turn, "stock.xlsx")
    expect(book.locator(".summary")).to_contain_text("in Stock")
    assert_in_reach(page, book.locator(".cells"))
    assert book.locator(".cells").evaluate("cells => cells.scrollWidth == cells.clientWidth")
    expect(opened(turn, "letter.docx").locator("ins")).to_have_text(["9", "Friday"])
    keep_picture(page, "chat")

    row = turn.locator(".changed", has_text="Supplier report.pdf")
    expect(row.locator(".location")).to_have_text(f"~/{report}")
    before = office.opened()
    row.get_by_role("button", name="Open").dblclick()
    assert "Supplier report.pdf" in office.terminal.answer("y")
    wait_until(lambda: office.opened() != before)

    turn.get_by_role("link", name="the report").click()
    page.get_by_role("link", name="Next").first.click()
    expect(page.get_by_label("Pages").first).to_contain_text("Page 2 of")
    assert wait_until(lambda: page.locator("img.sheet").evaluate("sheet => sheet.naturalWidth")) > 500
    assert page.locator("img.sheet").bounding_box()["width"] > 0.8 * page.viewport_size["width"]
    keep_picture(page, "reader")
    confirm(office, page.locator(".reader"), "Show in folder")
    wait_until(lambda: len(office.opened()) == len(before) + 2)
    assert office.opened()[len(before) :] == [f"{office.home}/{report}", str(office.folder)]
