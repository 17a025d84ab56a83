"""The running webhook: HTTP, TLS, metrics and logs. The only flask, gunicorn and gevent imports."""
