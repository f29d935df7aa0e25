"""Options that several subcommands take."""

import argparse
import sys
from pathlib import Path

from obsigen_tenant.accounts.passwords import hash_password, new_password
from obsigen_tenant.settings import default_data_dir


def add_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        metavar="DIR",
        type=Path,
        default=default_data_dir(),
        help="where the database and tenant.toml are kept (default: %(default)s)",
    )


def add_password_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--password-stdin",
        action="store_true",
        help="read the password from standard input instead of making one up",
    )


def choose_password(arguments: argparse.Namespace) -> tuple[str, str]:
    """The hash to store, and what to tell the operator."""
    if arguments.password_stdin:
        return hash_password(sys.stdin.readline().rstrip("\r\n")), "The password is as you gave it."
    password = new_password()
    return hash_password(password), f"Password: {password}"
