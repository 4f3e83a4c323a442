"""The real settings, except that each form on a page says which line of which template it is from."""

from benchsite.settings import *  # noqa: F403
from benchsite.settings import TEMPLATES

TEMPLATES[0]["APP_DIRS"] = False
TEMPLATES[0]["OPTIONS"]["loaders"] = [("django.template.loaders.cached.Loader", ["tests.support.marked_forms.Loader"])]
