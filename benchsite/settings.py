"""One settings module for every way of running the bench. docs/hosting.md lists the variables."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import django_stubs_ext
from django.utils.functional import lazy

from benchsite import environment

django_stubs_ext.monkeypatch()

REVBENCH_HOME = environment.home()
_url = environment.site_url(REVBENCH_HOME)
REVBENCH_URL = _url.geturl()
BEHIND_PROXY = _url.scheme == "https"

DEBUG = False
# Lazy, so that a command that needs no key, such as `--help` or `verify`, writes nothing.
SECRET_KEY = lazy(environment.secret_key, str)(REVBENCH_HOME)
_host = _url.hostname or ""
# Loopback names stay allowed, for health checks.
ALLOWED_HOSTS = [f"[{_host}]" if ":" in _host else _host, "localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = [REVBENCH_URL]
CSRF_FAILURE_VIEW = "trials.web.errors.csrf_failure"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = BEHIND_PROXY
SECURE_REDIRECT_EXEMPT = [r"^(health|ready)z$"]
if BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

INSTALLED_APPS = [
    "trials",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "trials.web.middleware.WholeDownloadMiddleware",
    "trials.web.middleware.CompressionMiddleware",
    "csp.middleware.CSPMiddleware",
    "trials.web.middleware.RequestLimitsMiddleware",
    "trials.web.repeats.RepeatMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "trials.web.middleware.RefusalMiddleware",
    "trials.web.middleware.SignInRequiredMiddleware",
    "trials.web.middleware.RecruitMiddleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "benchsite.urls"
WSGI_APPLICATION = "benchsite.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "benchsite.templating.EncodableTemplates",
        "NAME": "django",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "trials.web.navigation.navigation",
            ],
            "builtins": ["trials.templatetags.bench"],
        },
    }
]

STATIC_URL = "/static/"
# Assets come straight from the installed packages, so there is nothing to collect.
WHITENOISE_USE_FINDERS = True

DATABASES = {"default": environment.database(REVBENCH_HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_NUMBER_FIELDS = 30_000  # The history form has a field for every cell of its tables.
DATA_UPLOAD_MAX_MEMORY_SIZE = 20 * 1024 * 1024
TIME_ZONE = "UTC"
USE_I18N = False

AUTH_USER_MODEL = "trials.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"

AXES_FAILURE_LIMIT = 8
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_HANDLER = "trials.web.throttling.Handler"
AXES_CLIENT_IP_CALLABLE = "trials.web.throttling.client_address"
AXES_USERNAME_CALLABLE = "trials.web.throttling.attempted_name"
AXES_LOCKOUT_CALLABLE = "trials.web.errors.locked_out"
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "trials.api.http.BearerAuthentication",
        "trials.api.http.BrowserAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["trials.api.http.JsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["trials.api.http.JsonRenderer"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "trials.api.base.handle",
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "trials.api.http.LenientNegotiation",
    "DEFAULT_METADATA_CLASS": None,  # The schema describes the routes, so OPTIONS has nothing to say.
    "PAGE_SIZE": 50,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Decision Revision Bench",
    "DESCRIPTION": "Corpora, trial sessions and scores. Send `Authorization: Bearer TOKEN`, or sign in.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SERVE_INCLUDE_SCHEMA": False,
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "POSTPROCESSING_HOOKS": ["trials.api.base.add_components"],
}

_redis_url = environment.redis_url()
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if _redis_url:
    CELERY_BROKER_URL = _redis_url
    # A request must not wait long for a broker that is down: the job is in the database and is sent later.
    CELERY_BROKER_TRANSPORT_OPTIONS = {"socket_connect_timeout": 1, "socket_timeout": 5, "max_retries": 0}
else:
    CELERY_BROKER_URL = "filesystem://localhost"
    CELERY_BROKER_TRANSPORT = "benchsite.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": str(REVBENCH_HOME / "broker"), "polling_interval": 0.1}
# Benches with different databases can share one Redis without taking each other's messages.
CELERY_TASK_DEFAULT_QUEUE = f"revbench-{Path(DATABASES['default']['NAME']).name}"
# For jobs that wait on outside services. A worker that is given no queue's name takes from both.
LONG_QUEUE = f"{CELERY_TASK_DEFAULT_QUEUE}-long"
CELERY_TASK_QUEUES = {name: {"exchange": name, "routing_key": name} for name in (CELERY_TASK_DEFAULT_QUEUE, LONG_QUEUE)}
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_TIME_LIMIT = 24 * 3600
# In KiB. A process that has loaded the heavy libraries is replaced when its task ends.
CELERY_WORKER_MAX_MEMORY_PER_CHILD = 170_000
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "benchsite.logs.Redacting", "format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain", "level": "WARNING"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {name: {"level": "ERROR"} for name in ("django.request", "axes", "waitress.queue")},
}
