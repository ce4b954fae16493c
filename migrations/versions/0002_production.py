"""More of each decision in the log, and eight small tables.

No row is rewritten, so this takes a moment however long the log is. The new columns are null in
the old rows, and stored states and inbox messages are read with their new arrays empty.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("value", sa.Double(), nullable=True))
    op.add_column("decisions", sa.Column("value_given", sa.Boolean(), nullable=True))
    op.add_column("decisions", sa.Column("candidate_values", sa.Text(), nullable=True))
    op.add_column("decisions", sa.Column("stands_in_for", sa.LargeBinary(), nullable=True))
    op.add_column("decisions", sa.Column("reward_value", sa.Double(), nullable=True))
    op.add_column("decisions", sa.Column("moved", sa.Boolean(), nullable=True))
    op.add_column("decisions", sa.Column("candidate_features", sa.Text(), nullable=True))
    op.add_column("decisions", sa.Column("baseline", sa.Text(), nullable=True))
    op.add_column("decisions", sa.Column("holdout", sa.Double(), nullable=True))
    op.add_column("decisions", sa.Column("agreement", sa.Double(), nullable=True))
    op.add_column("decisions", sa.Column("cluster", sa.SmallInteger(), nullable=True))
    op.add_column("decisions", sa.Column("item", sa.Text(), nullable=True))
    op.add_column("decisions", sa.Column("price", sa.Double(), nullable=True))
    op.add_column("decisions", sa.Column("block", sa.Integer(), nullable=True))
    op.add_column("decisions", sa.Column("shuffled", sa.SmallInteger(), nullable=True))
    op.add_column("decisions", sa.Column("deferred", sa.Boolean(), nullable=True))
    op.add_column("decisions", sa.Column("unconfirmed", sa.Boolean(), nullable=True))
    op.add_column("decisions", sa.Column("metrics", sa.Text(), nullable=True))
    op.add_column("decisions", sa.Column("void_reason", sa.Text(), nullable=True))
    op.add_column("rewards", sa.Column("reason", sa.Text(), nullable=True))
    op.create_table(
        "archives",
        sa.Column("experiment", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("arrays", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("experiment"),
    )
    op.create_table(
        "aliases",
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("previous", sa.Text(), nullable=False, index=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("subject", "previous"),
    )
    op.create_table(
        "listeners",
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("experiment", sa.Integer(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("metric", "experiment"),
    )
    op.create_table(
        "blocks",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("taken", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "changes",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("experiment", sa.Integer(), nullable=False, index=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("author", sa.Text(), nullable=True),
        sa.Column("before", sa.Text(), nullable=False),
        sa.Column("after", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "standings",
        sa.Column("experiment", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("findings", sa.Text(), nullable=False),
        sa.Column("head", sa.BigInteger(), nullable=False),
        sa.Column("earliest", sa.BigInteger(), nullable=False),
        sa.Column("latest", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("experiment"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("experiment", sa.Integer(), nullable=False, index=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=True, index=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("names", sa.Text(), nullable=True),
        sa.Column("experiments", sa.Text(), nullable=False),
        sa.Column("decisions", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
