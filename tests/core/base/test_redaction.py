"""Which text is redacted: by its setting, by its value, and through colours and line wraps."""

import base64
import hashlib
import json
import textwrap
from urllib.parse import quote

import pytest

from harness.planted import FORMS, made_up
from obsigen.content.text.command_output import piece_text
from obsigen.core.base.redaction import MARKER, find_tokens, known_values, redact
from obsigen.core.base.secret_values import values_in_secret_file
from obsigen.core.fence.output import Piece
from tests.support.samples import TOKEN

VALUE = made_up("known")
JWT = f"eyJ{made_up(1)}.eyJ{made_up(2) * 12}.{made_up(3)}"


def shown(text):
    return MARKER.sub("§", redact(text))


@pytest.fixture
def known():
    known_values.learn("test", [VALUE, 'p@ss "w/ord" 9', "sunshine"])
    yield
    known_values.forget("test")


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.file)
def test_a_setting_loses_its_value_and_nothing_else(form):
    for seed in range(15):
        text = form.text.replace("§", made_up(seed, form.kind))
        assert shown(text) == form.text, text
        for lead in ("+", "a.yml:7:"):
            assert shown(textwrap.indent(text, lead)) == textwrap.indent(form.text, lead)
        assert shown(text.replace("\n", "\r\n")) == form.text.replace("\n", "\r\n")


@pytest.mark.parametrize(
    "lead", ["+", "-", "conf/a.yml:12:", "     3\t", "4f2a1c9 (staff 2026-01-02 3) ", "# "]
)
@pytest.mark.parametrize("line", ["password: §", "API_KEY=§", 'db_password = "§"'])
def test_a_setting_is_found_in_what_commands_print(lead, line):
    assert shown(lead + line.replace("§", made_up(lead, "chosen")) + "\n") == f"{lead}{line}\n"


@pytest.mark.parametrize(
    "line",
    [
        "postgres://postgres:postgres@db amqp://guest:guest@rabbit mysql://shop:shop@db",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "EXAMPLEKEY",
        "POSTGRES_PASSWORD: postgres",
        "POSTGRES_USER=shopfront POSTGRES_PASSWORD=shopfront",
        "API_KEY=your-api-key-here",
        "SECRET_KEY=changeme",
        "password: ${DB_PASSWORD}",
        "password: '{{ vault_password }}'",
        "TOKEN=$GITHUB_TOKEN",
        "API_KEY=<paste it here>",
        "PASSWORD_FILE=/run/secrets/db",
        "private_key: ./certs/server.pem",
        "    password: string;",
        "    password: str",
        "    key: ed25519.Ed25519PrivateKey",
        "    password = request.form['password']",
        "    password = hashed",
        "    token = lexer.next_token2()",
        "connect(user=user, password=password2)",
        "  password: hashedPassword,",
        '  "password": "Enter your password",',
        '  "password": "Contraseña",',
        'PASSWORD_FIELD = "user_password"',
        '"pbkdf2-password": "^1.2.1",',
        "max_tokens: 4096",
        'if password == "a1b2c3d4e5":',
        f"cache_key: {made_up(1, 'hex')}",
        "PublicKeyToken=b77a5c561934e089",
        "redis-cli -u redis://$host:$port",
        "return{token:xp(n)}}if(e.getCurrentModX()){if(n===`#`)",
        "get('/?apikey=test_api_key&i=test_imdb_id')",
        "password = buf[i+1:N*2]",
        "user,password,pass,last_password\nme,expired,failed,2026-01-05",
        "user.set_password('sunshine')",
        "password: `required`",
        "'password' => 'required|string|min:6|confirmed',",
        'SECRET_KEY=config("SECRET_KEY")',
        "DB_PASSWORD=os.environ['DB_PASSWORD']",
        "    API_KEY=settings.MAPS_KEY,",
        "proxy_set_header X-Api-Key $http_x_api_key;",
        'add_argument("--password", "--passwd2", "--token", "api_token")',
        "new PDO($dsn, 'root', 'secret');",
        'echo "app:$PASSWORD" | chpasswd',
        "${DB_PASSWORD:?missing1} ${DB_PASSWORD:-postgres}",
        "| kind | token | means |\n|---|---|---|\n| 1 | LEFT_PAREN | x |",
    ],
)
def test_code_placeholders_and_defaults_stay_readable(line):
    assert redact(line + "\n") == line + "\n"


def test_only_secret_values_are_taken_from_a_file_of_secrets():
    secret = [made_up(seed) for seed in range(7)]
    text = f"""
        PORT=3000
        NODE_ENV=development
        SESSION_DRIVER=database
        TOKEN_TTL=86400000
        CLIENT_ID={made_up(9, "uuid")}
        API_URL=https://{made_up(8).lower()}.example.com/v1
        DB_USER=inventory
        DB_PASSWORD=inventory
        CACHE_PASSWORD=changeme
        MAIL_PASSWORD=sunshine # the old one
        export STRIPE="{secret[0]}"
        # OLD_KEY={secret[1]}
        DATABASE_URL=postgres://app:{secret[2]}@db/shop
        HOOK=https://example.com/hooks/{secret[3]}
        JWT_SECRET='{secret[4]} #1'
        BLOB="{secret[5]}
        {secret[6]}"
    """
    expected = {*secret, "sunshine", f"{secret[4]} #1"}
    assert expected - {secret[4]} <= values_in_secret_file(text) <= expected
    assert values_in_secret_file(f"db:5432:shop:app:{secret[0]}\n") == {secret[0]}
    assert values_in_secret_file(f"machine a\nlogin b\npassword {secret[0]}\n") == {secret[0]}
    assert values_in_secret_file(f"{secret[0]}\n") == {secret[0]}


def test_a_known_value_is_redacted_wherever_it_stands(known):
    odd = 'p@ss "w/ord" 9'
    assert shown(f"é x{VALUE}y {odd} {quote(odd, safe='')} {json.dumps(odd)}") == 'é x§y § § "§"'
    assert shown("sunshine, sunshines") == "§, sunshines"
    for place in range(4096 - 40, 4096 + 16, 7):
        assert VALUE not in redact("a line\n" * (place // 7) + VALUE + "\n" + "a line\n" * 99)


@pytest.mark.parametrize("secret", [TOKEN, VALUE, JWT], ids=["shape", "value", "long"])
def test_colours_and_wraps_do_not_hide_a_token(known, secret):
    for cut in range(1, 32):
        for gap, left in [("\x1b[m\x1b[K", "§"), ("\n", "§\n§"), ("\\\r\n    ", "§\\\r\n    §")]:
            assert shown(f"is {secret[:cut]}{gap}{secret[cut:]} now") == f"is {left} now", (cut, gap)
    for width in (12, 20, 76):
        assert set(shown(textwrap.fill(secret, width))) <= set("§\n")


@pytest.mark.parametrize("line", ["_authToken=§\n§\nPORT=1\n", 'api_key = "§\n  §"\nretries\n'])
def test_a_settings_value_is_followed_over_a_wrap(line):
    value = made_up(1, "hex")
    assert shown(line.replace("§", value[:18], 1).replace("§", value[18:])) == line


def test_the_line_after_a_token_is_not_taken_for_more_of_it():
    for line in ("Done", "NEXT_2B=1", "total 48", "requirements"):
        assert shown(f"{TOKEN}\n{line}\n") == f"§\n{line}\n"


def test_a_coloured_name_still_tells_its_value():
    line = "\x1b[01;31m\x1b[Kpass\x1b[m\x1b[Kword: §\n"
    assert shown(line.replace("§", made_up(1, "chosen"))) == line


@pytest.mark.parametrize("line", ["got § now\n", 'x {"password": "§"}\n', "DB_PASSWORD=§\n"])
def test_output_in_pieces_gives_no_more_than_a_values_first_letters(known, line):
    whole = line.replace("§", VALUE).encode()
    for cut in range(len(whole)):
        first, end = piece_text(Piece(b"", whole[:cut], cut), is_last=False)
        rest, _ = piece_text(Piece(whole[:end], whole[end:], len(whole)), is_last=True)
        assert VALUE[:5] not in first and VALUE[-5:] not in rest, cut


def test_what_waits_does_not_depend_on_a_known_value(known):
    guesses = (VALUE[:14], VALUE[:13] + "_")
    assert {piece_text(Piece(b"", b"a " + guess.encode(), 16), is_last=False) for guess in guesses} == {
        ("a ", 2)
    }


def test_a_shortened_value_is_redacted_and_cannot_be_guessed_on(known):
    assert shown(f"assert '{VALUE[:12]}...{VALUE[-13:]}' == 'test'") == "assert '§...§' == 'test'"
    assert shown(f"MAILER={VALUE[:9]}\nx={VALUE[-9:]}\n") == "MAILER=§\nx=§\n"
    assert shown(f"{VALUE[:12]} {VALUE[:11]}_ _{VALUE[-11:]}") == "§ § §"


def test_the_words_round_a_value_and_its_markup():
    known_values.learn("test", [f"django-insecure-{VALUE}-production", "a&b<c>9x"])
    try:
        assert shown("django-insecure- production a&amp;b&lt;c&gt;9x") == "django-insecure- production §"
    finally:
        known_values.forget("test")


@pytest.mark.parametrize(
    "line",
    [
        '<property name="hibernate.connection.password">§</property>',
        '  "key": "api_token",\n  "value": "§"',
        "x = os.getenv('DB_PASSWORD', '§')",
        "const x = process.env.JWT_SECRET || '§';",
        "root:§@tcp(db:3306)/shop",
        "jdbc:oracle:thin:app/§@db:1521/shop",
        "mysql -u root -p§ shop",
        "sshpass -p § ssh db",
        "docker login -u me -p § example.org",
        "redis-cli -a § ping",
        "curl -u admin:§ https://example.org",
        "Cookie: theme=dark; sessionid=§; a=b",
        'name,url,password,note\nvpn,"a,b",§,x\nmail,,,x\nwiki,c,"§",',
        "password,user\n§,app",
        "System;API key\nmaps;§",
        "| at | who | password |\n|---|---|---|\n| db | app | § |\n| ci | a | `§` |\n\n| a | b | sunshine |",
        " id | api_key \n----+-----\n  1 | §",
        "- password: `§`\n**API key:** §\n**Token**: `§` (staging)",
        "storePassword '§'",
        'source.setPassword("§");',
        'DriverManager.getConnection(url, "app", "§");',
        "get(url, auth=('app', '§'))",
        "DB_PASSWORD=${DB_PASSWORD:-§}",
        "url: ${DB_PASSWORD:§}/x",
        "GET /a?api_key=§&i=7",
        "DB_PASSWORD ?= §\nAPI_TOKEN?=§",
        'command: ["redis-server", "--requirepass", "§"]',
        "args:\n  - --password\n  - §\n  - --token\n  - --verbose2",
        "RUN echo 'root:§' | chpasswd",
        'proxy_set_header X-Api-Key "§";\nfastcgi_param DB_PASSWORD §;\nSetEnv APP_SECRET §',
        "new PDO('mysql:host=db', 'root', '§');\nmysqli_connect($host, 'app', '§', 'shop');",
        '"github-oauth": {\n    "github.com": "§"\n}',
        "AWS_SECRET=os.environ.get('AWS_SECRET','§')",
        "<url>jdbc:mysql://db/app?user=a&amp;password=§</url>",
    ],
)
def test_scripts_defaults_and_tables(line):
    assert shown(line.replace("§", VALUE) + "\n") == line + "\n"


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("password = §", "Abu8t#F7sjEb,hQN"),
        ("password: §", "q.Z7(xK$2v[Rw9"),
        ("token: §", "r,T4{bX!9zQ.k2W"),
        ("  DATABASE_URL: §", base64.b64encode(f"postgres://app:{VALUE}@db/shop".encode()).decode()),
        ("sonar-scanner -Dsonar.login=§", hashlib.sha1(b"made up").hexdigest()),
        ("password: §", "tE#.J*oca.c,dT=m"),
        ("EMAIL_HOST_PASSWORD = '§'", "qwhz kdne ufpa lmxc"),
        ("  password: §", "qwhz kdne ufpa lmxc"),
        ("passwd=§", "Winter.Is.Coming9"),
        ("mongodb://root:§@mongo/db", "a8Kq2@f6QF0n#iSN"),
        ("define('AUTH_SALT', '§');", "lAZ%e|Nn4JgQ} yV+rdK7hVz4N^aBfuRM.Fw8Px6d"),
    ],
)
def test_a_password_with_signs(line, value):
    assert shown(line.replace("§", value) + "\n") == line + "\n"


def test_compressed_data_holds_no_setting_but_a_database_may():
    assert not find_tokens("\xecPw=\xb9\xaby\xa6e\x83\xbc\x95\xde\x82]\x07\xf8&\x88\x8b8?d\x98eY ")
    assert find_tokens("\x07\x00 password=Xk29!fmq7Lp\x00\x93\x01 ")


def test_utf_16_as_a_command_prints_it():
    printed = f'$password = "{VALUE}"\r\n'.encode("utf-16-le").decode()
    assert shown(printed).replace("\0", "") == '$password = "§"\r\n'


@pytest.mark.parametrize("count", [1, 400])
def test_text_that_was_clean_is_judged_again_when_a_value_is_learnt(count):
    text = f"is {VALUE} now"
    assert shown(text) == text
    known_values.learn("test", [VALUE, *map(made_up, range(count))])
    try:
        assert shown(text) == shown(f"is {TOKEN} now") == "is § now"
    finally:
        known_values.forget("test")


def test_a_projects_name_is_no_known_value():
    assert values_in_secret_file("DB_NAME=shop-front\nDB_PASSWORD=shop-front\n") == set()
    assert values_in_secret_file("DB_NAME=conduit_prod\nDB_PASSWORD=conduit\n") == set()
