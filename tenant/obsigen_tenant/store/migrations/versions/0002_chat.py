"""Conversations of the chat page."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def _required(kind: type[sa.types.TypeEngine[Any]], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _owner(name: str, kind: type[sa.types.TypeEngine[Any]], target: str) -> sa.Column[Any]:
    return sa.Column(name, kind, sa.ForeignKey(target, ondelete="CASCADE"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "chat_settings",
        sa.Column("id", sa.Integer, primary_key=True),
        *_required(sa.Text, "glossary"),
        *_required(sa.Integer, "retention_days"),
    )
    op.create_table(
        "chat_conversations",
        sa.Column("id", sa.String, primary_key=True),
        _owner("user_id", sa.Integer, "users.id"),
        *_required(sa.String, "device_id", "folder", "profile", "destination", "title"),
        *_required(sa.DateTime, "last_turn_at"),
    )
    op.create_index("ix_chat_conversations_user_id", "chat_conversations", ["user_id"])
    op.create_table(
        "chat_turns",
        sa.Column("id", sa.String, primary_key=True),
        _owner("conversation_id", sa.String, "chat_conversations.id"),
        *_required(sa.Integer, "position", "revision", "replies", "input_tokens", "output_tokens"),
        *_required(sa.String, "mode", "model", "lane", "state"),
        sa.Column("outcome", sa.String),
        *_required(sa.Boolean, "tokens_estimated"),
        *_required(sa.Double, "seconds"),
        *_required(sa.Text, "prompt", "reason"),
        *_required(sa.JSON, "attachment_names", "ending", "undo", "attached"),
        sa.Column("messages", sa.Text),
        sa.UniqueConstraint("conversation_id", "position"),
    )
    op.create_index("ix_chat_turns_state", "chat_turns", ["state"])
    op.create_table(
        "chat_steps",
        _owner("turn_id", sa.String, "chat_turns.id"),
        *_required(sa.Integer, "number", "reply", "revision"),
        *_required(sa.String, "kind", "state", "tool", "call_id"),
        *_required(sa.Text, "text"),
        *_required(sa.JSON, "arguments", "result", "images"),
        sa.PrimaryKeyConstraint("turn_id", "number"),
    )
