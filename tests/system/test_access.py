"""TLS, client certificates, passwords and tokens."""

import base64
import http.client
import os
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from harness import host, pki
from harness.daemon import FAST_TICKS, run_pmud
from harness.pki import QUICK_BCRYPT, hashed
from harness.prometheus import Prometheus

FAULTS = FAST_TICKS + "[counter faults]\nevent = page-faults\n"
ACCOUNTS = "[http]\nbasic_auth_file = users\nbearer_token_file = tokens\n"
PATHS = "/", "/metrics", "/metrics.json", "/-/healthy", "/-/ready"
PASSWORD = "s3cret:pass wörd"
TOKEN = "s3cret-t0ken"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
HANG_UPS = ssl.SSLError, ConnectionError, http.client.BadStatusLine


def basic(name, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()}


def reload_until(pmud, successful):
    """Returns once the reload metric, which must have had the other value, has this one."""
    os.kill(pmud.pid, signal.SIGHUP)
    host.wait_for(lambda: pmud.scrape().value("pmud_config_last_reload_successful") == successful,
                  "the reload")


@pytest.fixture
def authority(folder):
    return pki.Authority(folder, "authority")


@pytest.fixture
def accounts(write_config):
    """Only root can read the files, so the server cannot."""
    write_config(f"\ufeff# who\r\n\r\nprom:{hashed(PASSWORD)}\r\n", "users").chmod(0o600)
    write_config(f"another\n  {TOKEN}", "tokens").chmod(0o600)
    return ACCOUNTS


@pytest.fixture
def mutual(start, authority):
    config = FAULTS + authority.serve() + f"tls_client_ca_file = {authority.cert}\n"
    return start(config, tls=authority.client_context(authority.issue("scraper", pki.CLIENT)))


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3],
                         ids=["1.2", "1.3"])
def test_only_a_trusted_client_certificate_gets_in(mutual, authority, folder, version):
    impostor = pki.Authority(folder, "authority")
    for identity in (None,
                     impostor.issue("forged", pki.CLIENT),
                     authority.issue("expired", pki.CLIENT, days_left=-1),
                     authority.issue("for-a-server", pki.SERVER)):
        mutual.tls = authority.client_context(identity, version)
        with pytest.raises(HANG_UPS):
            mutual.request("/metrics")
    for issuer in authority, pki.Authority(folder, "intermediate", authority):
        mutual.tls = authority.client_context(issuer.issue("trusted", pki.CLIENT), version)
        assert "pmud_faults_total" in mutual.scrape().names
    assert mutual.log.count("refused a client's certificate") == 1


def test_a_closed_connection_s_session_is_not_read(start, authority):
    """glibc fills freed memory with this byte, which would read as a refusal."""
    pmud = start(FAULTS + authority.serve(), tls=authority.client_context(),
                 env={**os.environ, "MALLOC_PERTURB_": "165"})
    for _ in range(3):
        pmud.get("/metrics")
    assert "refused" not in pmud.log


@pytest.mark.parametrize("policy, version, ciphers, is_accepted", [
    ("NORMAL", "TLSv1_2", "AESGCM", True),
    ("NORMAL:+SHA256:+SHA384", "TLSv1_2", "ALL:!AESGCM:!CHACHA20:!AESCCM", False),
    ("NORMAL:-VERS-TLS1.2", "TLSv1_2", "ALL", False),
    ("NORMAL:-VERS-TLS1.2", "TLSv1_3", "ALL", True),
])
def test_the_host_s_policy_can_only_be_stricter(start, authority, write_config, policy, version,
                                                ciphers, is_accepted):
    file = write_config(f"[overrides]\ndefault-priority-string = {policy}\n", "gnutls.config")
    pmud = start(FAULTS + authority.serve(), tls=authority.client_context(),
                 env={**os.environ, "GNUTLS_SYSTEM_PRIORITY_FILE": str(file)})
    pmud.tls = authority.client_context(version=ssl.TLSVersion[version])
    pmud.tls.set_ciphers(ciphers)
    with suppress() if is_accepted else pytest.raises(HANG_UPS):
        pmud.get("/metrics")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_1_1_and_plain_http_are_refused(start, authority):
    pmud = start(FAULTS + authority.serve(), tls=authority.client_context())

    def answer_to_hello(version):
        context = authority.client_context(version=version)
        context.set_ciphers("ALL:@SECLEVEL=0")
        outgoing = ssl.MemoryBIO()
        with pytest.raises(ssl.SSLWantReadError):
            context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="127.0.0.1").do_handshake()
        hello = outgoing.read()
        # A handshake record, with a ClientHello, that offers this version.
        assert (hello[0], hello[5], int.from_bytes(hello[9:11], "big")) == (22, 1, version)
        with pmud.open_socket() as connection, suppress(ConnectionResetError):
            connection.sendall(hello)
            return connection.recv(1)
        return b""

    assert answer_to_hello(ssl.TLSVersion.TLSv1_2) == bytes([22])
    for version in ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1:
        assert answer_to_hello(version) in (b"", bytes([21]))
    pmud.tls = None
    with pytest.raises(HANG_UPS):
        pmud.request("/metrics")


def test_prometheus_scrapes_over_mutual_tls_with_a_password(
        start, authority, accounts, need_tool, tmp_path, load):
    need_tool("prometheus")
    scraper = authority.issue("scraper", pki.CLIENT)
    config = authority.serve() + f"tls_client_ca_file = {authority.cert}\n" + accounts
    pmud = start(FAST_TICKS + load.section(per="host") + config,
                 tls=authority.client_context(scraper), headers=BEARER)
    load.make(321)
    job = {"scheme": "https",
           "basic_auth": {"username": "prom", "password": PASSWORD},
           "tls_config": {"ca_file": str(authority.cert), "cert_file": str(scraper.cert),
                          "key_file": str(scraper.key)}}
    with Prometheus(tmp_path, pmud.port, job=job) as prometheus:
        assert prometheus.wait_for("pmud_calls_total >= 321")[0][1] == 321


def test_a_reload_rotates_the_certificate(start, authority):
    pmud = start(FAULTS + authority.serve(), tls=authority.client_context())
    server = pmud.server_pid()

    def served():
        with pmud.connect() as connection:
            connection.request("GET", "/metrics")
            serial = connection.sock.getpeercert()["serialNumber"]
            assert connection.getresponse().status == 200
            return serial

    first = served()
    renewed = authority.issue("pmud", pki.SERVER)
    key = renewed.key.read_bytes()
    renewed.key.write_bytes(authority.issue("other", pki.SERVER).key.read_bytes())
    reload_until(pmud, successful=0)
    assert "it is not the key of the first certificate" in pmud.log
    assert served() == first

    renewed.key.write_bytes(key)
    reload_until(pmud, successful=1)
    second = served()
    assert second != first and pmud.server_pid() == server

    # A restarted server gets what was loaded, not what is on the disk by now.
    renewed.key.unlink()
    os.kill(server, signal.SIGKILL)
    host.wait_for(lambda: not host.is_running(server), "the server's end")
    assert served() == second


def test_a_keep_alive_connection_does_not_outlive_its_ca(mutual, authority, folder):
    with mutual.connect() as connection:
        connection.request("GET", "/metrics")
        connection.getresponse().read()
        authority.cert.write_bytes(pki.Authority(folder, "successor").cert.read_bytes())
        os.kill(mutual.pid, signal.SIGHUP)
        assert connection.sock.recv(1) == b""
    with pytest.raises(HANG_UPS):
        mutual.request("/metrics")


def test_a_reload_switches_tls_on_and_off(start, authority, write_config):
    pmud = start(FAULTS)
    steps = (FAULTS + authority.serve(), authority.client_context()), (FAULTS, None)
    for config, context in steps:
        scheme = "https" if context else "http"
        write_config(config)
        seen = len(pmud.log)
        os.kill(pmud.pid, signal.SIGHUP)
        host.wait_for(lambda: f"listening on {scheme}://" in pmud.log[seen:], "the reload")
        pmud.tls = context

        def scrapes():
            with suppress(*HANG_UPS):
                return pmud.get("/metrics")
        host.wait_for(scrapes, f"a scrape over {scheme}")


def test_anonymous_health_opens_only_the_health_routes(start, accounts):
    pmud = start(FAULTS + accounts + "anonymous_health = yes\n", headers=BEARER)
    pmud.headers = {}
    others = "/history.json", "/profile/cpu", "/-/", "/-/healthy/", "/metrics?/-/healthy"
    statuses = {path: pmud.request(path).status for path in (*PATHS, *others)}
    assert statuses == {**dict.fromkeys(statuses, 401), "/-/healthy": 200, "/-/ready": 200}


def test_every_route_needs_a_right_password_or_token(start, accounts):
    pmud = start(FAULTS + accounts, headers=BEARER)
    pmud.headers = {}
    wrong = [{}, basic("prom", "wrong"), basic("prom", PASSWORD[:-1]), basic("prom", ""),
             basic("nobody", PASSWORD), basic("prom", hashed(PASSWORD)), basic("", TOKEN),
             basic("prom", TOKEN), basic("token", TOKEN[:-1]), basic("token", PASSWORD),
             *({"Authorization": text} for text in (
                 "Bearer", "Bearer  ", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", TOKEN,
                 "Basic", "Basic !!!!", "Basic cHJvbQ=="))]
    pages = b""
    for path in *PATHS, "/nothing":
        for headers in wrong:
            response = pmud.request(path, headers)
            assert response.status == 401, (path, headers)
            pages += response.body
        for headers in (basic("prom", PASSWORD), BEARER, {"Authorization": "bearer another"},
                        basic("token", TOKEN)):
            response = pmud.request(path, headers)
            assert response.status == (200 if path in PATHS else 404), (path, headers)
            pages += response.body

    challenges = pmud.request("/metrics").headers.get_all("WWW-Authenticate")
    assert sorted(challenge.split()[0] for challenge in challenges) == ["Basic", "Bearer"]
    for secret in "s3cret", hashed(PASSWORD)[-20:]:
        assert secret not in pmud.log + pages.decode()


def count_workers(pmud):
    """ThreadSanitizer adds a thread of its own once the program has started one."""
    n_threads = int(host.process_status(pmud.server_pid())["Threads"][0])
    return n_threads - 1 - host.has_thread_sanitizer()


def test_each_method_of_hashing_works(start, write_config):
    settings = [QUICK_BCRYPT, "$2b$04$" + 22 * ".", "$y$j75$salt", "$5$salt", "$6$rounds=1000$salt"]
    write_config("".join(f"user{i}:{hashed(PASSWORD, setting)}\n"
                         for i, setting in enumerate(settings)), "users")
    pmud = start(FAULTS + "[http]\nbasic_auth_file = users\n", headers=basic("user0", PASSWORD))
    for i in range(len(settings)):
        assert pmud.request("/", basic(f"user{i}", "wrong")).status == 401
        assert pmud.request("/", basic(f"user{i}", PASSWORD)).status == 200
    host.wait_for(lambda: count_workers(pmud) == 0, "the worker's end")


def test_a_reload_revokes_passwords_and_tokens(start, accounts, write_config):
    pmud = start(FAULTS + accounts, headers=basic("prom", PASSWORD))
    write_config("", "tokens")
    reload_until(pmud, successful=0)
    assert [pmud.request("/", headers).status for headers in (BEARER, basic("", ""))] == [200, 401]

    write_config("another\n", "tokens")
    write_config(f"prom:{hashed('renewed')}\n", "users")
    os.kill(pmud.pid, signal.SIGHUP)
    host.wait_for(lambda: pmud.request("/", BEARER).status == 401, "the reload")
    assert pmud.request("/").status == 401
    assert pmud.request("/", basic("prom", "renewed")).status == 200


def send_guess(pmud, name, password):
    connection = pmud.open_socket()
    header = basic(name, password)["Authorization"]
    connection.sendall(f"GET / HTTP/1.1\r\nHost: x\r\nAuthorization: {header}\r\n\r\n".encode())
    return connection


def status_of(connection):
    return int(connection.recv(12, socket.MSG_WAITALL)[9:])


def test_a_scrape_does_not_wait_behind_guesses(start, accounts, write_config):
    # Nothing matches this hash, and finding that out takes hours.
    write_config(f"prom:{hashed(PASSWORD)}\nslow:$2y$31${53 * '.'}\n", "users")
    pmud = start(FAULTS + accounts, headers=basic("prom", PASSWORD))
    with ExitStack() as stack:
        guesses = [stack.enter_context(send_guess(pmud, "slow", f"guess{i}")) for i in range(100)]
        assert status_of(guesses[-1]) == 429
        assert pmud.request("/metrics").status == 200
        assert pmud.request("/metrics", BEARER).status == 200
        assert count_workers(pmud) == 1


def test_first_scrapes_get_in_during_a_flood_of_guesses(start, accounts, write_config):
    write_config(f"prom:{hashed(PASSWORD, '$2y$09$' + 22 * '.')}\n", "users")
    pmud = start(FAULTS + accounts + "max_connections = 200\n", headers=BEARER)
    with ExitStack() as stack, ThreadPoolExecutor(20) as pool:
        guesses = [stack.enter_context(send_guess(pmud, f"user{i}", PASSWORD)) for i in range(100)]
        scrapes = pool.map(lambda _: pmud.request("/", basic("prom", PASSWORD)).status, range(20))
        assert list(scrapes) == 20 * [200]
        assert {status_of(guess) for guess in guesses} <= {401, 429}
        # It must also end cleanly while these wait.
        for i in range(4):
            stack.enter_context(send_guess(pmud, "prom", f"guess{i}"))
        pmud.get("/metrics")


@pytest.mark.parametrize("name, content, cause", [
    ("users", "prom:s3cret\n", "line 1: what follows the name is not a bcrypt"),
    ("users", "#\nprom:$apr1$s3cret$xxxxxxxxxxxxxxxxxxxxxx\n", "line 2: what follows"),
    ("users", "prom:$2y$04$s3cret\n", "the hash is damaged"),
    ("users", "s3cret\n", "write NAME:HASH"),
    ("users", 2 * f"prom:$2y$04${53 * '.'}\n", "line 2: an earlier line has the same name"),
    ("tokens", "# s3cret\n\n", "only comments"),
    ("tokens", "Bearer s3cret\n", "one token a line"),
    ("tokens", "", "it is empty"),
    ("tokens", None, "No such file"),
    ("pmud.crt", "s3cret\n", "does not hold certificates"),
    ("pmud.key", "s3cret\n", "does not hold a private key"),
    ("pmud.key", b"\x30\x82\x00s3cret", "must be PEM"),
    ("clients.crt", "s3cret\n", "does not hold certificates"),
], ids=lambda value: str(value)[:12].strip())
def test_a_bad_file_is_named_but_not_quoted(root, authority, accounts, write_config, folder, name,
                                            content, cause):
    write_config(authority.cert.read_bytes(), "clients.crt")
    text = FAULTS + accounts + authority.serve() + "tls_client_ca_file = clients.crt\n"
    config = write_config(text)
    if content is None:
        (folder / name).unlink()
    else:
        write_config(content, name)

    line = 1 + text[:text.index(f"= {name}\n")].count("\n")
    for arguments in ["check", "-c", config], ["-c", config, "--listen", "127.0.0.1:0"]:
        result = run_pmud(*arguments)
        output = result.stdout + result.stderr
        assert result.returncode == 1, output
        assert f"{config}:{line}: cannot use {folder / name}: " in output and cause in output
        assert "s3cret" not in output


@pytest.mark.parametrize("line, cause", [
    ("tls_cert_file = a", "needs tls_key_file"),
    ("tls_key_file = a", "needs tls_cert_file"),
    ("tls_client_ca_file = a", "needs tls_cert_file and tls_key_file"),
    ("max_connections = 1", "from 16 to 10000"),
    ("request_timeout = 1h", "between 1s and 5m"),
], ids=lambda value: value.split()[0])
def test_keys_that_make_no_sense_are_refused(write_config, line, cause):
    config = write_config(f"[http]\n{line}\n" + FAULTS)
    result = run_pmud("check", "-c", config)
    assert result.returncode == 2
    assert f"{config}:2: " in result.stderr and cause in result.stderr
