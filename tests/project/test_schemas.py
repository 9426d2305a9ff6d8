from harness.project import Project
from harness.project.schemas import schema_inputs
from harness.workspace.checkout import open_checkout
from tests.support import write_files


def test_only_migrations_and_unmigrated_models_decide_a_django_schema(tmp_path):
    deciding = ["shop/migrations/0001_initial.py", "plain/models.py", "other/models/a.py"]
    others = ["shop/models.py", "shop/tests/test_models.py", "shop/view_models.py"]
    with open_checkout(write_files(tmp_path, dict.fromkeys(deciding + others, ""))) as checkout:
        inputs = schema_inputs(Project(migrate="python manage.py migrate --run-syncdb"), checkout.base)
    assert set(inputs) == set(deciding)
