"""What the webhook and the controller share: HTTPS under gunicorn, limits, metrics and logs.

Each runs as one gevent worker, so its requests and background loops take turns on one thread.
Call gevent's `monkey.patch_all()` before importing anything from here.
"""
