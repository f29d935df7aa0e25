"""Runs inside the fence. In: a job, then a file. Out: a line of JSON, then any bytes that go with it."""

import gc
import json
import logging
import os
import pickle
import sys
import warnings
from dataclasses import asdict
from functools import cache

from obsigen.content.documents import jobs


def perform(job: jobs.Job, data: bytes) -> tuple[jobs.Answer, bytes]:
    # Each job's libraries are imported only for it: some take longer to load than to run.
    match job:
        case jobs.Read():
            from obsigen.content.documents.reading.document import read

            return read(job, data), b""
        case jobs.Unpack():
            from obsigen.content.documents.reading.document import member_bytes

            return jobs.Written(), member_bytes(job.name, data, job.member, job.code_page)
        case jobs.Query():
            from obsigen.content.documents.query.running import query

            return query(job, data)
        case jobs.SaveRows():
            from obsigen.content.documents.exporting.rows import save_rows

            return save_rows(job, data)
        case jobs.View():
            from obsigen.content.documents.pictures import view

            return view(job, data)
        case jobs.Print():
            from obsigen.content.documents.formats.libreoffice import as_pdf

            return jobs.Written(), as_pdf(job.name, data, as_handed_out=job.as_handed_out)
        case jobs.EditCells():
            from obsigen.content.documents.restructuring.steps import edit_workbook

            return edit_workbook(job, data)
        case jobs.EditText():
            from obsigen.content.documents.editing.document import edit_text

            return edit_text(job, data)
        case jobs.MakeWorkbook() | jobs.ListPictures() | jobs.MakeReport():
            return _create(job)
        case jobs.JoinPdf() | jobs.ListRecords() | jobs.Fill():
            return _assemble(job, data)
        case jobs.Compare():
            from obsigen.content.documents.comparing.changes import compare

            return compare(job, data), b""
        case _:
            return _inspect(job, data), b""


def _create(job: jobs.MakeWorkbook | jobs.ListPictures | jobs.MakeReport) -> tuple[jobs.Answer, bytes]:
    match job:
        case jobs.MakeWorkbook():
            from obsigen.content.documents.creating.workbook import make_workbook

            return make_workbook(job)
        case jobs.ListPictures():
            from obsigen.content.documents.creating.markdown import picture_paths

            return jobs.Paths(picture_paths(job.markdown)), b""
        case jobs.MakeReport():
            return jobs.Written(), _report(job)


def _assemble(job: jobs.JoinPdf | jobs.ListRecords | jobs.Fill, data: bytes) -> tuple[jobs.Answer, bytes]:
    match job:
        case jobs.JoinPdf():
            from obsigen.content.documents.creating.joining import join_pdf

            return join_pdf(job, data)
        case jobs.ListRecords():
            from obsigen.content.documents.filling.records import list_records

            return list_records(job, data), b""
        case jobs.Fill():
            from obsigen.content.documents.filling.template import fill

            return fill(job, data)


def _report(job: jobs.MakeReport) -> bytes:
    from obsigen.content.documents.creating.markdown import blocks

    if job.kind == "docx":
        from obsigen.content.documents.creating.word import lay_out
    elif job.kind == "pptx":
        from obsigen.content.documents.creating.slides import lay_out
    else:
        from obsigen.content.documents.creating.pdf import lay_out

    return lay_out(blocks(job.markdown, job.pictures))


def _inspect(job: jobs.Identify | jobs.CountLosses, data: bytes) -> jobs.Answer:
    if isinstance(job, jobs.Identify):
        from obsigen.content.documents.formats.kinds import fitting_endings

        return jobs.Endings(fitting_endings(data))
    from obsigen.content.documents.comparing.inventory import count_losses

    return count_losses(job, data)


@cache
def warm_up(job: str, ending: str) -> None:
    from obsigen.content.documents.rehearsal import rehearsal

    _set_up()
    if sample := rehearsal(job, ending):
        asdict(perform(*sample)[0])


def _set_up() -> None:
    warnings.simplefilter("ignore")
    logging.disable()
    gc.set_threshold(200_000)  # a large sheet is a million small objects, none of them garbage


def main() -> None:
    _set_up()
    # Only the Runtime writes here. What goes back to it is JSON, which it checks.
    job = pickle.load(sys.stdin.buffer)
    try:
        answer, content = perform(job, sys.stdin.buffer.read())
        reply = {"answer": asdict(answer), "size": len(content)}
    except BaseException as error:  # a panic in a Rust library is no Exception
        fault = jobs.as_fault(error)
        reply, content = {"fault": {"message": str(fault), "code": fault.code}}, b""
    sys.stdout.buffer.writelines(
        [json.dumps(reply, ensure_ascii=False).encode(errors="replace"), b"\n", content]
    )
    sys.stdout.buffer.flush()
    os.closerange(0, 2)  # which ends the reply at once
    os._exit(0)  # freeing a large workbook takes longer than querying it


if __name__ == "__main__":
    main()
