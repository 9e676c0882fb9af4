import ssl
import subprocess

from tests.support.needs import program


def test_https_sends_nothing_until_the_certificate_is_trusted(
    down, connect, warned, tmp_path, monkeypatch
):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([program("openssl"), *command.split(), *options], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    down.socket = context.wrap_socket(down.socket, server_side=True)
    down.start().serve(0.25)

    def threshold():
        client = connect(down.url.replace("http", "https"), api_key="secret", timeout=30)
        guard = client.guard("chat", fallback=0.5)
        client.flush()
        return guard.check(0).threshold

    assert (threshold(), down.requests) == (0.5, [])
    assert "CERTIFICATE_VERIFY_FAILED" in warned()[0]
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert threshold() == 0.25
