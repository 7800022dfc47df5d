"""DATABASE_URL=postgresql://… ADMIN_PASSWORD=… python -m notes PORT"""

import os
import sys

import django
from django.contrib.auth import get_user_model
from django.core.management import call_command

os.environ["DJANGO_SETTINGS_MODULE"] = "notes.settings"
django.setup()
call_command("migrate", verbosity=0)
admin, _ = get_user_model().objects.get_or_create(username="admin", is_staff=True, is_superuser=True)
admin.set_password(os.environ["ADMIN_PASSWORD"])
admin.save()
call_command("runserver", f"127.0.0.1:{sys.argv[1]}", use_reloader=False, insecure_serving=True)
