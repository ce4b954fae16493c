"""Per-call values, stand-ins for sticky subjects, and the archive of pruned decisions.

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
    op.create_table(
        "archives",
        sa.Column("experiment", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("arrays", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("experiment"),
    )
