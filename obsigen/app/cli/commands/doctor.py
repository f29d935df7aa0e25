"""Prove on this computer that the fence holds, and name the fix for what does not.

Each guarantee is tried for real in a made-up home with made-up secrets: first in the fence, where the
attempt must fail, then outside it, where it must succeed. None of your own files is read.
On Windows, which has no fence, it tries the boundary of a share, and the limits on parsers and commands.

Examples:
  obsigen-runtime doctor
  obsigen-runtime doctor --json
"""

import argparse
from dataclasses import asdict

from obsigen.app.cli.arguments import add_json_option
from obsigen.app.doctor.findings import Status
from obsigen.core.base.visible import count_text, visible
from obsigen.core.system.host import host
from obsigen.dialogs.asker import Dialogs
from obsigen.dialogs.console import Style, print_json, say, styled

_STYLES: dict[Status, Style] = {Status.OK: "green", Status.WARNING: "yellow", Status.FAILED: "red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if host.FENCE:
        from obsigen.app.doctor.fence import examine
    else:
        from obsigen.app.doctor.without_fence import examine

    findings = []
    for finding in examine():
        findings.append(finding)
        if not arguments.json:
            say(f"{styled(f'{finding.status:<8}', _STYLES[finding.status])}{finding.name}")
            if finding.detail:
                say(f"{'':<8}{visible(finding.detail)}")
    failures = sum(finding.status is Status.FAILED for finding in findings)
    warnings = sum(finding.status is Status.WARNING for finding in findings)
    consent = Dialogs().describe()
    if arguments.json:
        print_json({"ok": not failures, "checks": list(map(asdict, findings)), "consent": consent})
    else:
        holds = "The fence holds" if host.FENCE else "The shares' boundary holds for the file tools"
        verdict = f"{count_text(failures, 'check')} failed" if failures else holds
        say(f"\n{verdict}{', with ' + count_text(warnings, 'warning') if warnings else ''}.")
        say(f"Consent: {visible(consent)}")
    return 1 if failures else 0
