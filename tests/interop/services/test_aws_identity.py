"""AWS profiles, roles and machine credentials, against MinIO and its token service."""

import hashlib
import json
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import pytest
from importer import pairs
from services import servers
from services.proxy import Response

ROLE = "arn:minio:iam:::role/lake"
UTC_TIME = "%Y-%m-%dT%H:%M:%S.%fZ"
KEYS = f"aws_access_key_id = {servers.S3_KEY}\naws_secret_access_key = {servers.S3_SECRET}\n"


@pytest.fixture
def lake(importer, sqlite, s3, sts, tmp_path):
    """One file on S3, and no keys. Every AWS service is at `sts`."""
    lake = importer(sqlite, s3)
    del lake.properties["s3.access-key-id"], lake.properties["s3.secret-access-key"]
    (tmp_path / ".aws").mkdir()
    lake.environment = {
        "HOME": str(tmp_path),
        "AWS_CONFIG_FILE": str(tmp_path / ".aws/config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / ".aws/credentials"),
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
        "AWS_WEB_IDENTITY_TOKEN_FILE": "",
        "AWS_ROLE_ARN": "",
        "AWS_ENDPOINT_URL": sts.url,
        "RUST_LOG": "trace",
    }
    s3.numbered([1])
    s3.proxy.requests.clear()
    return lake


def save(lake, name, text):
    (lake.scratch / ".aws" / name).write_bytes(text.encode())


def temporary_keys(lake, minio):
    issued = servers.aws_client("sts", minio).assume_role(RoleArn=ROLE, RoleSessionName="test")
    keys = issued["Credentials"]
    lake.secrets += [keys["SecretAccessKey"], keys["SessionToken"]]
    return keys | {"Expiration": keys["Expiration"].strftime(UTC_TIME)}


def signers(proxy):
    """The key id and the region of each signature."""
    scopes = (r.headers["authorization"].split("Credential=")[1].split("/") for r in proxy.requests)
    return {(scope[0], scope[2]) for scope in scopes}


def tokens(proxy):
    return {request.headers.get("x-amz-security-token") for request in proxy.requests}


def asked(sts):
    return [dict(parse_qsl(request.body.decode())) for request in sts.requests]


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("name", ["", "prod"])
def test_a_profile_gives_keys_region_and_endpoint(lake, s3, nowhere, name, newline):
    del lake.properties["s3.region"], lake.properties["s3.endpoint"]
    lake.environment |= {"AWS_PROFILE": name, "AWS_REGION": "", "AWS_DEFAULT_REGION": ""}
    lake.environment["AWS_ENDPOINT_URL"] = ""
    # Should the profile's endpoint be missed, no request leaves this machine.
    lake.environment |= dict.fromkeys(["HTTPS_PROXY", "https_proxy"], f"http://{nowhere}")
    endpoint = f"endpoint_url = {s3.proxy.url}\n"
    config = f"[default]\nregion = eu-west-1\n{endpoint}\n"
    config += f"[profile prod]\nregion = eu-west-3 \n{endpoint}"
    save(lake, "config", config.replace("\n", newline))
    save(lake, "credentials", f"[{name or 'default'}]\n{KEYS}".replace("\n", newline))
    assert lake.add().counts == (1, 0, 0)
    assert signers(s3.proxy) == {(servers.S3_KEY, "eu-west-3" if name else "eu-west-1")}


def test_given_keys_win_over_a_profile(lake, s3):
    save(lake, "credentials", "[default]\naws_access_key_id = a\naws_secret_access_key = b\n")
    lake.environment["AWS_ACCESS_KEY_ID"] = servers.S3_KEY
    lake.environment["AWS_SECRET_ACCESS_KEY"] = servers.S3_SECRET + "\r"
    assert lake.add().counts == (1, 0, 0)


def test_a_profile_assumes_its_role(lake, s3, sts):
    save(lake, "config", f"[profile lake]\nrole_arn = {ROLE}\nsource_profile = me\n")
    save(lake, "credentials", f"[me]\n{KEYS}")
    lake.environment["AWS_PROFILE"] = "lake"
    assert lake.add().counts == (1, 0, 0)
    assert {request["RoleArn"] for request in asked(sts)} == {ROLE}
    assert None not in tokens(s3.proxy)


def test_a_credential_process(lake, s3, minio):
    keys = temporary_keys(lake, minio)
    save(lake, "keys.json", json.dumps(keys | {"Version": 1}))
    save(lake, "config", "[default]\ncredential_process = cat .aws/keys.json\n")
    assert lake.add().counts == (1, 0, 0)
    assert tokens(s3.proxy) == {keys["SessionToken"]}


def test_single_sign_on(lake, s3, sts, minio):
    keys, start = temporary_keys(lake, minio), f"{sts.url}/start"
    profile = f"sso_start_url = {start}\nsso_region = us-east-1\n"
    save(lake, "config", f"[default]\n{profile}sso_account_id = 1\nsso_role_name = lake\n")
    (lake.scratch / ".aws/sso/cache").mkdir(parents=True)
    login = {"accessToken": "login-secret", "expiresAt": "2999-01-01T00:00:00Z"}
    save(lake, f"sso/cache/{hashlib.sha1(start.encode()).hexdigest()}.json", json.dumps(login))
    lake.secrets.append("login-secret")
    issued = {
        "accessKeyId": keys["AccessKeyId"],
        "secretAccessKey": keys["SecretAccessKey"],
        "sessionToken": keys["SessionToken"],
        "expiration": int(time.time() + 900) * 1000,
    }
    sts.handler = lambda _: Response.of_json({"roleCredentials": issued})
    assert lake.add().counts == (1, 0, 0)
    assert sts.requests[0].headers["x-amz-sso_bearer_token"] == "login-secret"
    assert tokens(s3.proxy) == {keys["SessionToken"]}


def test_a_web_identity(lake, s3, sts, minio):
    keys = temporary_keys(lake, minio)
    reply = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
    action = "AssumeRoleWithWebIdentity"
    for element in ["Credentials", f"{action}Result", f"{action}Response"]:
        reply = f"<{element}>{reply}</{element}>"
    sts.handler = lambda _: Response(200, reply.encode())
    save(lake, "token", "pod-secret")
    lake.secrets.append("pod-secret")
    lake.environment |= {"AWS_WEB_IDENTITY_TOKEN_FILE": ".aws/token", "AWS_ROLE_ARN": ROLE}
    assert lake.add().counts == (1, 0, 0)
    assert asked(sts)[0]["WebIdentityToken"] == "pod-secret"
    assert tokens(s3.proxy) == {keys["SessionToken"]}


def machine_role(lake, sts, kind, keys):
    """Has `sts` play the container's or the instance's metadata service."""

    def answer(request):
        if request.path.endswith("/api/token"):
            return Response(200, b"token", {"x-aws-ec2-metadata-token-ttl-seconds": "21600"})
        if request.path.endswith("/security-credentials/"):
            return Response(200, b"lake")
        issued = keys()
        return Response.of_json(issued | {"Code": "Success", "Token": issued["SessionToken"]})

    sts.handler = answer
    if kind == "container":
        lake.environment["AWS_CONTAINER_CREDENTIALS_FULL_URI"] = f"{sts.url}/keys"
    else:
        lake.environment["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = sts.url
        lake.environment["AWS_EC2_METADATA_DISABLED"] = "false"


@pytest.mark.parametrize("kind", ["container", "instance"])
def test_the_machines_role(lake, s3, sts, minio, kind):
    keys = temporary_keys(lake, minio)
    machine_role(lake, sts, kind, lambda: keys)
    assert lake.add().counts == (1, 0, 0)
    assert tokens(s3.proxy) == {keys["SessionToken"]}


@pytest.mark.parametrize(
    ("name", "config", "expected"),
    [
        ("prdo", f"[profile prod]\n{KEYS}", "AWS_PROFILE must be the name of a profile"),
        ("prod", "[profile prod]\nregion = eu-west-1", "a profile that has credentials"),
        ("", f"[default]\nrole_arn = {ROLE}\nsource_profile = prdo", "`prdo` was not defined"),
        ("", "[default]\nsso_session = absent", "from the profile `default`"),
    ],
    ids=["misspelt", "no keys", "misspelt source", "half a sign-on"],
)
def test_a_broken_profile_does_not_end_in_the_machines_role(lake, s3, sts, name, config, expected):
    machine_role(lake, sts, "instance", dict)
    save(lake, "config", config)
    lake.environment["AWS_PROFILE"] = name
    assert expected in lake.add(code=(1, 2)).stderr
    assert not sts.requests and not s3.proxy.requests


def test_keys_are_renewed_as_a_run_goes_on(lake, s3, sts, minio):
    def short_lived():
        keys, expiry = temporary_keys(lake, minio), datetime.now(UTC) + timedelta(seconds=6)
        return keys | {"Expiration": expiry.strftime(UTC_TIME)}

    def slow_at_first(request):
        time.sleep(3.1 if len(sts.requests) == 1 else 0)
        return s3.proxy.forward(request)

    machine_role(lake, sts, "container", short_lived)
    s3.proxy.handler = slow_at_first
    assert lake.add().counts == (1, 0, 0)
    assert len(tokens(s3.proxy)) > 1


def test_keys_are_fetched_once_for_many_files(lake, s3, sts, minio):
    machine_role(lake, sts, "container", lambda: temporary_keys(lake, minio))
    s3.numbered(range(2, 40))
    assert lake.add().counts == (39, 0, 0)
    assert len(sts.requests) == 1


def test_icebergs_role_properties(lake, s3, sts):
    lake.properties |= s3.properties | {
        "client.assume-role.arn": ROLE,
        "client.assume-role.external-id": "a&b=c",
        "client.assume-role.session-name": "nightly",
        "client.assume-role.timeout-sec": "900",
        "client.assume-role.tags.team": "data",
    }
    assert lake.add().counts == (1, 0, 0)
    expected = {
        "RoleArn": ROLE,
        "ExternalId": "a&b=c",
        "RoleSessionName": "nightly",
        "DurationSeconds": "900",
        "Tags.member.1.Key": "team",
        "Tags.member.1.Value": "data",
    }
    assert expected.items() <= asked(sts)[0].items()
    assert signers(sts) == {(servers.S3_KEY, servers.S3_REGION)}
    assert None not in tokens(s3.proxy)


def test_pyicebergs_properties_win_over_the_environment(lake, s3, sts):
    save(lake, "credentials", f"[me]\n{KEYS}")
    lake.environment |= {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    lake.properties |= {"client.profile-name": "me", "s3.role-arn": ROLE}
    assert lake.add().counts == (1, 0, 0)
    assert signers(sts) == {(servers.S3_KEY, servers.S3_REGION)}


def test_a_role_wins_over_anonymous_access_in_the_environment(lake, s3):
    save(lake, "credentials", f"[default]\n{KEYS}")
    lake.environment["AWS_SKIP_SIGNATURE"] = "true"
    lake.properties["client.assume-role.arn"] = ROLE
    assert lake.add().counts == (1, 0, 0)


def test_hadoops_role_properties(lake, s3, sts, nowhere):
    save(lake, "credentials", f"[default]\n{KEYS}")
    lake.environment["AWS_ENDPOINT_URL"] = f"http://{nowhere}"
    role = {
        "fs.s3a.assumed.role.arn": ROLE,
        "fs.s3a.assumed.role.sts.endpoint": sts.url,
        "fs.s3a.assumed.role.sts.endpoint.region": "eu-west-3",
    }
    assert lake.add(*pairs("--config-properties", role)).counts == (1, 0, 0)
    assert signers(sts) == {(servers.S3_KEY, "eu-west-3")}
    assert None not in tokens(s3.proxy)


def test_hadoops_policy_narrows_icebergs_role(lake, s3):
    lake.properties |= s3.properties | {"client.assume-role.arn": ROLE}
    only_lists = {"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "arn:aws:s3:::*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [only_lists]})
    narrowed = pairs("--config-properties", {"fs.s3a.assumed.role.policy": policy})
    assert "access is denied" in lake.add(*narrowed, code=1).stderr


@pytest.mark.parametrize("code", ["SignatureDoesNotMatch", "ExpiredTokenException"])
def test_a_refused_role_is_named_without_the_services_words(lake, s3, sts, code):
    lake.properties |= s3.properties | {"client.assume-role.arn": ROLE}
    lake.secrets.append("echoed-token")
    error = f"<Error><Code>{code}</Code><Message>echoed-token</Message></Error>"
    sts.handler = lambda _: Response(403, f"<ErrorResponse>{error}</ErrorResponse>".encode())
    message = lake.add(code=1).stderr
    assert f"cannot assume the role {ROLE}" in message and code in message
    assert not s3.proxy.requests


def test_a_busy_token_service_is_asked_again(lake, s3, sts):
    lake.properties |= s3.properties | {"client.assume-role.arn": ROLE}
    answer = sts.handler
    sts.handler = lambda request: answer(request) if len(sts.requests) > 2 else Response(503)
    assert lake.add().counts == (1, 0, 0)


def test_a_credential_process_that_hangs(lake):
    save(lake, "config", "[default]\ncredential_process = sleep 5\n")
    lake.properties["io.request-timeout-ms"] = "200"
    assert "timed out" in lake.add(code=1).stderr


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("", "there are no AWS credentials"),
        ("[default]\nfile-secret\n", "config on line 2"),
        ("[default]\ncredential_process = echo file-secret >&2 && exit 3\n", "exit status: 3"),
        ("[default]\ncredential_process = echo file-secret\n", "could not parse"),
        ("[default]\naws_access_key_id = a\n  b\naws_secret_access_key = file-secret", "one line"),
        ("[default]\naws_access_key_id = “a”\naws_secret_access_key = file-secret", "ASCII"),
    ],
)
def test_a_profile_that_gives_no_keys(lake, s3, config, expected):
    save(lake, "config", config)
    lake.secrets.append("file-secret")
    lake.environment["AWS_MAX_ATTEMPTS"] = "many"
    assert expected in lake.add(code=(1, 2)).stderr
    assert not s3.proxy.requests
