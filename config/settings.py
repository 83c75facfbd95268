"""Settings come from the environment; docs/reference/settings.md lists the variables."""

import os
import re
import secrets
import sys
from pathlib import Path
from urllib.parse import urlsplit

import environ
from django.conf import global_settings

from config import environment, files, keys

environment.check()
env = environ.Env()
BASE_DIR = Path(__file__).resolve().parent.parent

# The database, its journal and the key are for the owner alone.
os.umask(0o077)
DATA_DIR = Path(env.str("POLLWRIGHT_DATA_DIR", "") or keys.default_data_dir()).expanduser().resolve()
try:
    DATA_DIR.mkdir(parents=True, exist_ok=True)
    SECRET_KEY = os.environ.get("POLLWRIGHT_SECRET_KEY") or keys.stored_key(DATA_DIR)
except OSError as error:
    raise SystemExit(f"POLLWRIGHT_DATA_DIR must be a folder that this user can write to: {error}") from None
METRICS_TOKEN = os.environ.get("POLLWRIGHT_METRICS_TOKEN", "")
DEBUG = env.bool("POLLWRIGHT_DEBUG", False)

# URLs and hosts

CONFIGURED_URL = env.str("POLLWRIGHT_URL", "").rstrip("/").lower()
PUBLIC_URL = CONFIGURED_URL or "http://127.0.0.1:8000"
ALLOWED_HOSTS = [
    re.sub(r":\d*$", "", urlsplit(PUBLIC_URL).netloc),
    *("localhost", "127.0.0.1", "[::1]"),
    *environment.split_list(env.str("POLLWRIGHT_ALLOWED_HOSTS", "")),
]
CSRF_TRUSTED_ORIGINS = [CONFIGURED_URL] if CONFIGURED_URL else []
if PUBLIC_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 86_400
    # Other sites may live below this host, and browsers would refuse their plain HTTP for a year.
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = env.bool("POLLWRIGHT_HSTS_SUBDOMAINS", False)
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

# What tenants may reach although it is not public: whole networks, and single (IP address, port) pairs.
ALLOWED_NETWORKS = environment.split_list(env.str("POLLWRIGHT_ALLOWED_NETWORKS", ""))
ALLOWED_ENDPOINTS: list[tuple[str, int]] = []
OUTBOUND_PROXY = env.str("POLLWRIGHT_PROXY", "")

# Apps that sign in with OAuth

# By app: the id and the secret of the operator's own OAuth client.
OAUTH_CLIENT_IDS = environment.split_pairs(env.str("POLLWRIGHT_OAUTH_CLIENT_IDS", ""))
OAUTH_CLIENT_SECRETS = environment.split_pairs(env.str("POLLWRIGHT_OAUTH_CLIENT_SECRETS", ""))
OAUTH_SECRET_FINDER = "apps.catalogue.sign_in.operator_secret"

# Django

INSTALLED_APPS = [
    "apps.accounts",
    "apps.billing",
    "apps.credentials",
    "apps.catalogue",
    "apps.automations",
    "apps.runs",
    "apps.search",
    "apps.polling",
    "apps.engine",
    "apps.automation_services",
    "apps.app_import",
    "apps.oauth_provider",
    "apps.operations",
    "apps.assistant",
    "apps.api",
    "apps.account_services",
    "apps.dashboard",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "django.forms",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_q",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "apps.operations.health.probes",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "apps.dashboard.htmx.middleware",
    "apps.dashboard.csp.middleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

ROOT_URLCONF = "config.urls"
AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False
DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024
# That limit leaves files out. By default anyone could have one of any size written to disk; now a large one is dropped.
FILE_UPLOAD_HANDLERS = [
    "django.core.files.uploadhandler.MemoryFileUploadHandler",
    "apps.dashboard.uploads.DescriptionUploadHandler",
]
# The editor posts every control of an automation, which may have a hundred steps.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 20_000

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "apps.dashboard.context_processors.context",
            ],
            "builtins": ["apps.dashboard.templatetags.ui"],
        },
    },
]
FORM_RENDERER = "apps.dashboard.forms.Renderer"

# Static files are served from the packages that hold them, so there is nothing to collect.
STATIC_URL = "/static/"
STATICFILES_DIRS = [("manual", BASE_DIR / "docs/images")]
WHITENOISE_USE_FINDERS = True

# Database

if os.environ.get("DATABASE_URL"):
    DATABASES = {"default": env.db("DATABASE_URL")}
else:
    DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "pollwright.sqlite3"}}
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "cached_statements": 512,
        "init_command": """
            PRAGMA journal_mode=WAL;
            PRAGMA synchronous=FULL;
            PRAGMA journal_size_limit=67108864;
            -- Most commits rewrite the same few pages, which a checkpoint copies only once.
            PRAGMA wal_autocheckpoint=8000;
            -- Otherwise a statement that writes many rows makes a temporary file, in case it must be undone.
            PRAGMA temp_store=MEMORY;
        """,
    }
else:
    DATABASES["default"]["ENGINE"] = "config.postgresql"
    # A pooler refuses the server's own settings here, so operations/postgres_settings.py stores them with the role.
    DATABASES["default"]["OPTIONS"] = {
        "connect_timeout": 5,
        "keepalives_idle": 10,
        "keepalives_interval": 2,
        "tcp_user_timeout": 20_000,
        **DATABASES["default"].get("OPTIONS", {}),
    }
# django-q2 forks, which a connection pool does not survive.
DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}

# The files of runs

FILES_URL = env.str("POLLWRIGHT_FILES_URL", "")
STORAGES = {**global_settings.STORAGES, "files": files.storage_for(FILES_URL or str(DATA_DIR / "files"))}

# Work

WEB_PROCESSES = env.int("POLLWRIGHT_WEB_PROCESSES", 1)
WORKERS = env.int("POLLWRIGHT_WORKERS", 1)
VERSION_CACHE_MB = env.int("POLLWRIGHT_VERSION_CACHE_MB", 200)

Q_CLUSTER = {
    "name": "pollwright",
    # A queue for each `worker` process, so that one machine never takes another's workers.
    "cluster_name": f"worker-{secrets.token_hex(6)}",
    "orm": "default",
    # Room for every worker to overlap with its successor, and one more process for the periodic tasks.
    "workers": 2 * WORKERS + 1,
    "queue_limit": 2 * WORKERS + 1,
    # No cache has this name. With the real one, each cluster would write its status to the database every second.
    "cache": "none",
    "poll": 0.5,
    "guard_cycle": 1,
    "timeout": 4500,
    "retry": 9000,
    "max_attempts": 1,
    "ack_failures": True,
    "catch_up": False,
    "save_limit": -1,
    # A fresh process for each task returns all that the last one held.
    "recycle": 1,
    "log_level": "WARNING",
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["apps.api.access.KeyAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["apps.api.access.RolePermission"],
    "DEFAULT_THROTTLE_CLASSES": ["apps.api.access.PlanThrottle"],
    "DEFAULT_PARSER_CLASSES": ["apps.api.media.JSONParser", "apps.api.media.YAMLParser"],
    "DEFAULT_RENDERER_CLASSES": ["apps.api.media.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "apps.api.paging.NewestFirst",
    "DEFAULT_SCHEMA_CLASS": "apps.api.openapi.Schema",
    "EXCEPTION_HANDLER": "apps.api.errors.handle",
}

SPECTACULAR_SETTINGS = {
    "TITLE": "Pollwright API",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_NAME_OVERRIDES": {
        "Format": "apps.outbound.schema.FORMAT_NAMES",
        "StepFormat": "apps.outbound.schema.STEP_FORMAT_NAMES",
        "RunStatus": "apps.runs.models.Status",
        "AutomationStatus": "apps.automations.models.Automation.Status",
    },
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "apps.api.openapi.allow_null_in_any_value",
    ],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

# Email

EMAIL_CONFIGURED = bool(env.str("EMAIL_URL", ""))
vars().update(env.email_url_config(env.str("EMAIL_URL", "") or "consolemail://"))
EMAIL_TIMEOUT = 20
DEFAULT_FROM_EMAIL = env.str("POLLWRIGHT_EMAIL_FROM", "Pollwright <pollwright@localhost>")
# The email step writes to an account's own members, and to anyone at these domains (`*` for all).
EMAIL_DOMAINS = environment.split_list(env.str("POLLWRIGHT_EMAIL_DOMAINS", "").lower())
EMAILS_A_DAY = env.int("POLLWRIGHT_EMAILS_A_DAY", 500)

# Logging in

AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend", "apps.accounts.backends.StaffBackend"]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_ADAPTER = "apps.dashboard.login.AccountAdapter"
ACCOUNT_FORMS = {
    "signup": "apps.dashboard.forms.signup.SignupForm",
    "reset_password": "apps.dashboard.login.PasswordResetForm",
}
ACCOUNT_EMAIL_VERIFICATION = "mandatory" if EMAIL_CONFIGURED else "none"
ACCOUNT_EMAIL_SUBJECT_PREFIX = "[Pollwright] "
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_CHANGE_EMAIL = ACCOUNT_EMAIL_NOTIFICATIONS = ACCOUNT_LOGIN_ON_EMAIL_CONFIRMATION = True
ACCOUNT_REAUTHENTICATION_REQUIRED = ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_REAUTHENTICATION_METHODS = {"password", "mfa"}
MFA_ADAPTER = "apps.dashboard.login.TwoFactorAdapter"
MFA_FORMS = {"activate_totp": "apps.dashboard.forms.two_factor.TwoFactorSetupForm"}
MFA_ALLOW_UNVERIFIED_EMAIL = not EMAIL_CONFIGURED
MFA_TOTP_ISSUER = "Pollwright"
MFA_TOTP_TOLERANCE = 1
OPEN_SIGNUP = env.bool("POLLWRIGHT_OPEN_SIGNUP", False)
# How many entries at the end of X-Forwarded-For are our own proxies' word. Serving HTTPS takes at least one proxy.
ALLAUTH_TRUSTED_PROXY_COUNT = env.int("POLLWRIGHT_PROXIES", int(PUBLIC_URL.startswith("https://")))
# allauth counts failed log-ins here, so every process must see the same cache, and a flood must not empty it.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
}

# The assistant's language model

LLM_API = env.str("POLLWRIGHT_LLM_API", "").lower()
LLM_MODEL = env.str("POLLWRIGHT_LLM_MODEL", "")
# The SDKs always get a URL and a key, so that they never pick up those of other programs from the environment.
LLM_URL = env.str("POLLWRIGHT_LLM_URL", "") or environment.LLM_URLS.get(LLM_API, "")
LLM_HOST = urlsplit(LLM_URL).hostname
LLM_KEY = os.environ.get("POLLWRIGHT_LLM_KEY", "none")
LLM_SECONDS = env.int("POLLWRIGHT_LLM_SECONDS", 50)

# Billing

STRIPE_SECRET_KEY = env.str("STRIPE_SECRET_KEY", "")
STRIPE_WEBHOOK_SECRET = env.str("STRIPE_WEBHOOK_SECRET", "")
STRIPE_CURRENCY = env.str("STRIPE_CURRENCY", "usd").lower()
STRIPE_API_BASE = "https://api.stripe.com"

# Logs

LOG_FORMAT = env.str("POLLWRIGHT_LOG_FORMAT", "text" if sys.stderr.isatty() else "json").lower()
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "config.logs.JsonFormatter"}, "text": {"()": "config.logs.TextFormatter"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "apps": {"level": env.str("POLLWRIGHT_LOG_LEVEL", "INFO").upper()},
        "django": {"handlers": [], "level": "ERROR"},
        # It warns of each malformed form, which the automation's page reports already.
        "python_multipart": {"level": "ERROR"},
    },
}
