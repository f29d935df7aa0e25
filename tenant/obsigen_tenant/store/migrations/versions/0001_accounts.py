"""Users, sessions, devices, agent keys and turns."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _user() -> sa.ForeignKey:
    return sa.ForeignKey("users.id", ondelete="CASCADE")


def _device() -> sa.ForeignKey:
    return sa.ForeignKey("devices.id", ondelete="CASCADE")


def upgrade() -> None:
    op.create_table(
        "users",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String, nullable=False, unique=True),
        sa.Column("password_hash", sa.String),
        sa.Column("identity", sa.String, unique=True),
        sa.Column("is_admin", sa.Boolean, nullable=False),
        sa.Column("disabled", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "browser_sessions",
        sa.Column("token_hash", sa.String, primary_key=True),
        sa.Column("user_id", sa.Integer, _user(), nullable=False, index=True),
        sa.Column("expires_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "login_requests",
        sa.Column("device_code_hash", sa.String, primary_key=True),
        sa.Column("user_code", sa.String, nullable=False, unique=True),
        sa.Column("device_name", sa.String, nullable=False),
        sa.Column("address", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Column("polled_at", sa.DateTime),
        sa.Column("user_id", sa.Integer, _user()),
        sa.Column("approved", sa.Boolean),
    )
    op.create_table(
        "devices",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("user_id", sa.Integer, _user(), nullable=False, index=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("token_hash", sa.String, nullable=False, unique=True),
        sa.Column("key_thumbprint", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("last_seen_at", sa.DateTime),
        sa.Column("revoked_at", sa.DateTime),
        sa.Column("version", sa.String, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("folders", sa.JSON, nullable=False),
        sa.Column("tools", sa.JSON, nullable=False),
    )
    op.create_table(
        "agent_keys",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("user_id", sa.Integer, _user(), nullable=False, index=True),
        sa.Column("device_id", sa.String, _device()),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("key_hash", sa.String, nullable=False, unique=True),
        sa.Column("ending", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("last_used_at", sa.DateTime),
    )
    op.create_table(
        "turns",
        sa.Column("device_id", sa.String, _device(), primary_key=True),
        sa.Column("name", sa.String, primary_key=True),
        sa.Column("agent", sa.String, nullable=False),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("last_at", sa.DateTime, nullable=False, index=True),
        sa.Column("ended", sa.Boolean, nullable=False),
        sa.Column("steps", sa.Integer, nullable=False),
        sa.Column("refusals", sa.Integer, nullable=False),
        sa.Column("changes", sa.Integer),
        sa.Column("verified", sa.Boolean),
    )
