"""The real settings, on a data folder of the test run's own. Set DATABASE_URL to test on PostgreSQL."""

import atexit
import gc
import os
import shutil
import tempfile

# At the default of 700, collecting garbage takes an eighth of the tests' time.
gc.set_threshold(50_000, 20, 20)

os.environ["POLLWRIGHT_DATA_DIR"] = tempfile.mkdtemp(prefix="pollwright-tests-")
os.environ["POLLWRIGHT_ALLOWED_NETWORKS"] = "127.0.0.1/32"
# No test may reach the language model of whoever runs them.
for name in [name for name in os.environ if name.startswith("POLLWRIGHT_LLM_")]:
    del os.environ[name]
atexit.register(shutil.rmtree, os.environ["POLLWRIGHT_DATA_DIR"], ignore_errors=True)

from config.settings import *  # noqa: E402, F403
from config.settings import ALLOWED_HOSTS, DATA_DIR, DATABASES  # noqa: E402

ALLOWED_HOSTS.append("testserver")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, so that threads share it as they do in production.
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_DIR / "test.sqlite3")}
    DATABASES["default"]["OPTIONS"]["init_command"] = "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF"
