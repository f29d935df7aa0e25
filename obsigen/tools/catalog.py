"""Every tool that the device serves, in the order in which they are listed."""

from typing import Any

from obsigen.core.road.call import Scope, Tool
from obsigen.tools import commands, jobs, review, turn
from obsigen.tools.documents import create, query, view, workbook
from obsigen.tools.files import arrange, listing, read, search, write

_ALL: tuple[Tool[Any], ...] = (
    turn.list_folders,
    listing.list_directory,
    read.read_file,
    write.write_file,
    write.edit_file,
    arrange.make_directory,
    arrange.copy_path,
    arrange.move_path,
    arrange.move_paths,
    arrange.delete_path,
    listing.find_files,
    search.search_text,
    write.save_result,
    query.query_table,
    view.view_file,
    workbook.edit_workbook,
    create.create_document,
    commands.run_command,
    jobs.job_output,
    jobs.job_input,
    jobs.job_stop,
    turn.end_turn,
    review.undo_turn,
    review.undo_path,
    review.redo_turn,
    review.apply_turn,
    review.discard_turn,
    review.diff_file,
    review.undone_paths,
    review.show_change,
    review.read_change,
    review.open_change,
    read.read_attachment,
)
TOOLS = {tool.name: tool for tool in _ALL}
FOLDER_TOOLS = (*(tool.name for tool in _ALL if tool.scope is Scope.FOLDER), commands.run_command.name)
"""Those that a share's `--tools` can name."""
