"""The `git` that commands find first. It runs in the fence, on the standard library, and guards nothing.

git takes a masked file for an emptied one, and stops halfway at a file that it cannot replace. The front
hides masked files from git, and does not begin a command that would stop halfway. It starts anew for each
git command, so it avoids modules that are slow to load.
"""

CONSENT_OPTION = "obsigen.consent"
"""A line that names an autorun file is put to the user. This setting names one, and git ignores it.

It is also the attribute by which the front announces such files to the watcher.
"""
