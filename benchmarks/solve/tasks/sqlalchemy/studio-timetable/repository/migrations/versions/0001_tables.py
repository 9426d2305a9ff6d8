import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade():
    op.create_table(
        "teachers", sa.Column("id", sa.Integer, primary_key=True), sa.Column("name", sa.Text, nullable=False)
    )
    op.create_table(
        "classes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("places", sa.Integer, nullable=False),
        sa.Column("teacher_id", sa.Integer, sa.ForeignKey("teachers.id")),
    )
    op.create_table(
        "lessons",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("class_id", sa.Integer, sa.ForeignKey("classes.id"), nullable=False, index=True),
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("called_off", sa.Boolean, nullable=False),
        sa.Column("stand_in_id", sa.Integer, sa.ForeignKey("teachers.id")),
    )
    op.create_table(
        "reservations",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("lesson_id", sa.Integer, sa.ForeignKey("lessons.id"), nullable=False, index=True),
        sa.Column("guests", sa.Integer),
        sa.Column("withdrawn", sa.Boolean, nullable=False),
    )
