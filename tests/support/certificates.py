"""Makes certificates with the openssl command, for tests of TLS."""

import shutil
import subprocess
from pathlib import Path

from support.programs import environment

TOKEN = "correct-horse-battery-staple"


def make_certificate(folder, name, *, issuer=None, is_authority=False, names="DNS:localhost,IP:127.0.0.1"):
    """Writes NAME.pem and NAME.key, and returns their paths. With no issuer, it is an authority's own."""
    certificate, key = Path(folder, f"{name}.pem"), Path(folder, f"{name}.key")
    command = [
        shutil.which("openssl") or "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
    ]
    command += ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
    if issuer:
        command += ["-CA", issuer[0], "-CAkey", issuer[1]]
    if issuer and not is_authority:
        command += ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}"]
    else:
        command += ["-addext", "keyUsage=keyCertSign"]
    # Given a full path and no descriptors to close, Python does without a fork, which ThreadSanitizer makes slow.
    subprocess.run(command, check=True, capture_output=True, env=environment(), close_fds=False)
    return certificate, key
