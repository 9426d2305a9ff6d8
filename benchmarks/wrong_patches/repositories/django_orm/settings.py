import os

INSTALLED_APPS = ["helpdesk"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
# The address and the role come from libpq's own variables.
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}}
