"""A small AI workspace: a Hub, an Assistant, a worker and three apps. It needs only the standard library."""

import sys

sys.dont_write_bytecode = True  # a service's folder is its artifact, and running it must not change its digest
