SECRET_KEY = "only-for-the-example"
INSTALLED_APPS = ["notes"]
ROOT_URLCONF = "config.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# The driver takes the server and the account from PGHOST, PGPORT and PGUSER.
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}}
