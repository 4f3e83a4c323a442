"""The real settings, kept away from the user's own data folder."""

import atexit
import os
import shutil
import tempfile

os.environ["REVBENCH_HOME"] = tempfile.mkdtemp(prefix="revbench-tests-")
os.environ["REVBENCH_URL"] = "http://testserver"
atexit.register(shutil.rmtree, os.environ["REVBENCH_HOME"], ignore_errors=True)

from benchsite.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Otherwise every test client scans the static files.
