"""Turns whatever stopped a call into one of the contract's refusals."""

import errno
import traceback

from obsigen.core.base.errors import Code, Problem, Refusal

_FULL = (Code.NO_SPACE, "Ask the user to free some disk space.")
_DENIED = (Code.READ_ONLY, "Its permissions forbid that: ask the user to change them.")
_BUSY = (Code.BUSY, "It may be done in part: look, then try again with a new key.")
_BY_ERRNO = {
    errno.ENOENT: (Code.NOT_FOUND, "List its directory to see what is there."),
    errno.ENOTDIR: (Code.NOT_FOUND, "A part of the path is not a directory: list the folder and try again."),
    errno.ELOOP: (Code.OUTSIDE_SHARES, "A link took the place of a part of the path. Look at it again."),
    errno.EEXIST: (Code.EXISTS, "Choose another name."),
    errno.ENOTEMPTY: (Code.EXISTS, "Empty the directory first."),
    errno.EISDIR: (Code.NOT_A_FILE, "Name a file in it."),
    errno.ENAMETOOLONG: (Code.TOO_LARGE, "Use a shorter name."),
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: _FULL,
    errno.EACCES: _DENIED,
    errno.EPERM: _DENIED,
    errno.EROFS: _DENIED,
    errno.EDEADLK: (Code.NOT_FOUND, "It is online only: ask the user to download it."),
    errno.ETXTBSY: (Code.BUSY, "Ask the user to do that, then try again."),
    errno.EMFILE: _BUSY,
    errno.ENFILE: _BUSY,
    errno.EAGAIN: _BUSY,
}


def as_refusal(error: Exception, subject: str | None = None) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, Problem):
        return Refusal(Code.INVALID, f"The user has to act on their computer. {error.message}")
    if isinstance(error, OSError) and error.errno is not None:
        code, advice = _BY_ERRNO.get(error.errno, (Code.INVALID, "Tell the user if it happens again."))
        return Refusal(code, f"{subject or 'The call failed'}: {error.strerror}. {advice}")
    return Refusal(Code.INVALID, describe_fault(error))


def describe_fault(error: BaseException) -> str:
    """Where a fault of ours arose, without its message, which may quote a file."""
    frames = [
        (frame.filename.replace("\\", "/"), frame.lineno)
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    ours = [frame for frame in frames if "/obsigen/" in frame[0]] or frames
    place = f" at {ours[-1][0].rpartition('/obsigen/')[2]}:{ours[-1][1]}" if ours else ""
    return f"The Runtime met a fault of its own ({type(error).__name__}{place}). Please report it."
