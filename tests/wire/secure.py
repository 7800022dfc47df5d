"""A loopback server with TLS."""

import ssl

from tests.support import Server


def secure_server(project, mutual=False):
    """Its certificate, `cert.pem`, is its own authority. It lasts 10 days, and is for 127.0.0.1 and shop.test."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=t"
    extensions = "-addext subjectAltName=IP:127.0.0.1,DNS:shop.test -addext keyUsage=digitalSignature,keyCertSign"
    assert project.call("openssl", *request.split(), "-days", "10", *extensions.split()).code == 0
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=project.path / "cert.pem")
    tls.load_cert_chain(project.path / "cert.pem", project.path / "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED if mutual else ssl.CERT_NONE

    class Secure(Server):
        def finish_request(self, request, address):
            with tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, address)

    server = Secure()
    server.url = server.url.replace("http:", "https:")
    return server
