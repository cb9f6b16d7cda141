"""Asks a daemon's http: listener."""

import http.client


def get(daemon, path, token=None, method="GET"):
    """The status and the body."""
    connection = http.client.HTTPConnection(daemon.listening_on("http").removeprefix("http:"), timeout=60)
    try:
        connection.request(method, path, headers={"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def metrics(daemon):
    """Each sample's value, by its name with its labels."""
    status, text = get(daemon, "/metrics")
    assert status == 200
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in samples}
