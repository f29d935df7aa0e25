"""The question's window, in Tk."""

from __future__ import annotations

import json
import os
import sys
import threading
import tkinter as tk
from functools import partial
from tkinter import font, ttk
from typing import Any

from obsigen.dialogs.toolkits.input_filter import REFRESH_MS, InputFilter

_PAPER, _DIM, _LINE, _FACTS, _WARNING = "#f6f5f4", "#5e5c64", "#cdc7c2", "#dfe7f2", "#f6dabe"
_CONTROL = 4


class Window:
    def __init__(self, root: tk.Tk, question: dict[str, Any]) -> None:
        self._root, self._question, self._input = root, question, InputFilter()
        self._buttons: list[tuple[ttk.Button, bool]] = []
        self._width = 74 * font.nametofont("TkFixedFont").measure("0")
        root.title(question["name"])
        root.configure(background=_PAPER, padx=22, pady=22)
        root.attributes("-topmost", True)
        if root.tk.call("tk", "windowingsystem") == "x11":
            root.attributes("-type", "dialog")

        self._opening()
        # Packed before the text, so that it is the text that shrinks on a small screen.
        self._answers().pack(side="bottom", fill="x")
        self._hint = self._label(root, " ", foreground=_DIM)
        self._hint.pack(side="bottom", pady=(8, 16))
        self._text = self._scrolled()

        self._filter_input(root)
        root.bind_class(
            "InputFilter", "<ButtonPress-1>", lambda _: None if self._input.takes_click() else "break"
        )
        root.bind_class("InputFilter", "<KeyPress>", self._filter_key)
        root.bind("<Map>", lambda event: self._input.appeared() if event.widget is root else None)
        root.bind("<FocusIn>", partial(self._note_focus, True))
        root.bind("<FocusOut>", partial(self._note_focus, False))
        root.protocol("WM_DELETE_WINDOW", partial(self._answer, "skip"))
        root.eval("tk::PlaceWindow . center")
        self._text.focus_set()
        self._scrolled_to = 0.0
        self._refresh()

    def _opening(self) -> None:
        question, root = self._question, self._root
        family = font.nametofont("TkDefaultFont").actual("family")
        self._label(root, question["title"], font=(family, 14, "bold")).pack(pady=(0, 14))
        for lead, words in question["words"]:
            self._label(root, lead, foreground=_DIM)
            self._label(root, words).pack(pady=(0, 10))
        if question["details"]:
            colour = _WARNING if question["warning"] else _FACTS
            facts = self._label(root, "\n".join(question["details"]), background=colour, padx=14, pady=10)
            facts.pack(pady=(4, 16))

    def _scrolled(self) -> tk.Text:
        subject = self._question["subject"]
        rows = sum(len(line) // 72 + 1 for line in subject.split("\n"))
        most = self._root.winfo_screenheight() // 3 // font.nametofont("TkFixedFont").metrics("linespace")
        text = tk.Text(self._root, width=72, height=min(rows, most), wrap="char", padx=12, pady=10)
        text.insert("1.0", subject)
        bar = ttk.Scrollbar(self._root, command=text.yview)
        text.configure(state="disabled", takefocus=True, relief="flat")
        text.configure(highlightbackground=_LINE, highlightcolor=_LINE)
        text.configure(yscrollcommand=bar.set)
        bar.pack(side="right", fill="y")
        text.pack(fill="both", expand=True)
        return text

    def _answers(self) -> tk.Frame:
        row = tk.Frame(self._root, background=_PAPER)
        for word, label, is_yes in self._question["buttons"]:
            button = ttk.Button(row, text=label, state="disabled", command=partial(self._answer, word))
            if word == "terminal":
                button.pack(side="left")
            else:
                button.pack(side="right", padx=(8, 0))
            button.lower()  # Tab goes by stacking order
            self._buttons.append((button, is_yes))
        return row

    def _label(self, parent: tk.Misc, text: str, **looks: Any) -> tk.Label:
        label = tk.Label(parent, text=text, anchor="w", justify="left", wraplength=self._width)
        label.configure({"background": _PAPER, **looks})
        label.pack(fill="x")
        return label

    def _filter_input(self, widget: tk.Misc) -> None:
        widget.bindtags(("InputFilter", *widget.bindtags()))
        for child in widget.winfo_children():
            self._filter_input(child)

    def _note_focus(self, gained: bool, event: tk.Event[tk.Misc]) -> None:
        if event.widget is self._root:
            self._input.focus_changed(gained)

    def _filter_key(self, event: tk.Event[tk.Misc]) -> str | None:
        if not self._input.takes_key(event.char > " " and not int(event.state) & _CONTROL):
            return "break"
        if event.keysym == "Escape":
            self._answer("skip")
        return None

    def _refresh(self) -> None:
        top, bottom = self._text.yview()
        if self._text.winfo_viewable() and bottom == 1 and self._text.bbox("end - 1 chars"):
            self._input.end_seen = True
        if top != self._scrolled_to:
            self._scrolled_to = top
            print("reading", flush=True)
        for button, is_yes in self._buttons:
            button.state(["!disabled" if self._input.allows(is_yes) else "disabled"])
        self._hint.configure(text=self._input.hint(self._question["hint"]))
        self._root.after(REFRESH_MS, self._refresh)

    def _answer(self, word: str) -> None:
        print(word, flush=True)
        self._root.quit()


def main() -> None:
    root = tk.Tk(className="obsigen-runtime")
    root.withdraw()
    style = ttk.Style()
    style.theme_use("clam")
    style.configure("TButton", padding=(14, 6), width=-6)
    print("ready", flush=True)
    Window(root, json.loads(sys.stdin.readline()))
    threading.Thread(target=_end_with_input, daemon=True).start()
    root.mainloop()


def _end_with_input() -> None:
    os.read(0, 1)
    os._exit(0)
