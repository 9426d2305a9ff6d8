import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade():
    op.create_table(
        "offers",
        sa.Column("sku", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.Column("cents", sa.Integer),
        sa.Column("stock", sa.Integer),
    )
