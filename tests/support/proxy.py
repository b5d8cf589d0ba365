"""Debian's nginx on loopback, with the manual's settings and a certificate of its own."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import trustme

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
NEEDS_NGINX = pytest.mark.skipif(
    not NGINX and not os.environ.get("EXINE_TEST_BROWSER"), reason="needs nginx"
)
_MANUAL = (Path(__file__).parents[2] / "docs/how-to/run-a-network.md").read_text(encoding="utf-8")
_SETTINGS = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate pair.pem; ssl_certificate_key pair.pem;
        {location}
        location = /other-site {{ default_type text/html; return 200 '{other_page}'; }}
    }}
}}
"""


@contextmanager
def https_proxy(folder, upstream_url):
    """Yields its URL. `authority.pem` in the folder signed it.

    At 127.0.0.1, which is another site than localhost, `/other-site` embeds the site `roof`.
    """
    authority = trustme.CA()
    certificate = authority.issue_cert("localhost", "127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "pair.pem")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"https://localhost:{port}"
    location = re.search(r"```nginx\n(.*?)```", _MANUAL, re.DOTALL)[1]
    frame = re.search(r"<iframe.*</iframe>", _MANUAL)[0]
    (folder / "nginx.conf").write_text(
        _SETTINGS.format(
            port=port,
            location=location.replace("http://127.0.0.1:8470", upstream_url),
            other_page=frame.replace("https://pollen.example.org", url),
        )
    )
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as nginx:
        try:
            while not (folder / "nginx.pid").exists():  # It is written once the port is open.
                assert nginx.poll() is None
                time.sleep(0.05)
            yield url
        finally:
            nginx.terminate()
