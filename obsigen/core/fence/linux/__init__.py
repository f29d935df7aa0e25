"""The fence on Linux: bubblewrap, a system call filter and Landlock."""
