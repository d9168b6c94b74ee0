import sqlite3
from contextlib import closing

import pytest

from gapless.domain.changes import AssetSet
from gapless.errors import Refusal
from gapless.roles.admin.endpoints.bulk_file import BulkFile
from gapless.roles.admin.errors import InvalidError
from gapless.runtime import passwords
from tests.exchange import eventually

CLEAN = "name,id,password,max_rate,USD,AAPL\nann,c-1,pw1,,1000.50,5\nben,c-2,pw2,100,,7\n"
ASSETS = {"USD": AssetSet(1, "USD", 4), "AAPL": AssetSet(2, "AAPL", 0)}


def rows(text):
    file = BulkFile(text if isinstance(text, bytes) else text.encode(), ASSETS)
    read = [row[1:] for row in file.rows()]
    file.problems.raise_any()
    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        *(CLEAN.replace("1000.50", f'"{number}"') for number in ("1,000.50", "1.000,5", "1 000,50", "1.0005E+03")),
        CLEAN.replace(",7\n", ",7E+00\n").replace("\n", ",Remarks\n"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        "Opening balances\n\n" + CLEAN.replace("name,id,password,max_rate,USD", '"Name",ID,PASSWORD,Max Rate,usd'),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(text):
    assert rows(text) == rows(CLEAN)
    assert [[amount for _, amount in amounts] for *_, amounts in rows(text)] == [[10_005_000, 5], [7]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "cy,,pw,,1,000,5\n", "line 4: it has 7 cells"),
        (CLEAN + "cy,,pw,,1", "line 4: it has 5 cells"),
        (CLEAN + "\ncy,,pw,,-1,\n", "line 5: USD is -1"),
        (CLEAN + "cy,,pw,,,0.5\n", "line 4: AAPL: 0.5 has more than 0 decimals"),
        (CLEAN + ",,pw,,1,\ncy,,pw,,1E-05,\n", "line 4: the name is empty\nline 5: USD: 0.00001 has more than 4"),
        (CLEAN + 'cy,,pw,,"1,000",\n', "line 4: 1,000 could be read two ways"),
        (CLEAN + "cy,,pw,,1.23457E+11,\n", "line 4: .* may have been rounded"),
        (CLEAN + "cy,,elevenchars,,,\n", "line 4: a password is 1 to 10"),
        (CLEAN + 'cy,"open,pw,,,\nx\n', "line 4: unexpected end"),
        (CLEAN.replace("USD", "EUR"), "line 1: the column 'EUR'"),
        (CLEAN.replace("AAPL", "usd"), "line 1: .* twice"),
        ("name;USD\nann;1.000\n", "line 2: 1.000 could be read two ways"),
        ("name,password_hash\nann,$2b$12$abc\n", "line 2: password_hash is scrypt"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "no header"),
    ],
)
def test_a_bad_row_is_named_by_line(text, cause):
    with pytest.raises(InvalidError, match=cause):
        rows(text)


def test_a_load_is_all_or_nothing_and_can_be_repeated(exchange, tmp_path):
    def load(text, query=""):
        return exchange.api("POST", "/v1/load" + query, text.encode())

    exchange.api("POST", "/v1/accounts", {"name": "old", "id": "c-0"})
    seq = exchange.api("GET", "/v1/venue")["seq"]
    for row, cause in [
        ("ANN,,pw,,,", "is on line 2 too"),
        ("=formula,,pw,,,", "up to 64"),
        (",c-9,pw,,1,", "the name is empty, and no account has the id c-9"),
        ("cy,c-2,pw,,,", "is on line 3 too"),
        ("cy,c-0,pw,,,", "c-0 is taken"),
        ("cy,Old,pw,,,", "Old is taken"),
        ("cy,,,,1,", "has no password"),
        ("old,other,,,1,", "exists with id 'c-0'"),
        (f"cy,,pw,,{10**32},", "holds at most"),
    ]:
        with pytest.raises(InvalidError, match=f"line 4: .*{cause}"):
            load(CLEAN + row)
    with pytest.raises(InvalidError, match="line 3: Total looks like"):
        load("name,USD\nann,1\nTotal,1\n")
    assert load(CLEAN, "?dry_run=true")["new_accounts"] == 2
    assert exchange.api("GET", "/v1/venue")["seq"] == seq

    (file := tmp_path / "accounts.csv").write_text(CLEAN)
    assert exchange.cli("admin", "load", file).stdout == "loaded 2 accounts and 3 deposits\n  1000.50 USD\n  12 AAPL\n"
    exchange.api("PUT", "/v1/accounts/ann/password", {"password": "changed"})
    again = load(CLEAN + "cy,,pw3,,1,\n")
    assert [again[key] for key in ("new_accounts", "known_accounts", "new_deposits", "repeated_deposits")] == [
        1,
        2,
        1,
        3,
    ]
    assert exchange.balances("c-1")["USD"]["total"] == "1000.50"
    assert exchange.api("GET", "/v1/accounts/ben")["max_rate"] == 100
    exchange.login("ann", "changed"), exchange.login("ben", "pw2")
    with pytest.raises(Refusal, match=r"line 2: .* gave ann 1000\.50 USD already"):
        load("name,USD\nann,1\n")
    load("name,USD\nann,1\n", "?batch=june")
    assert exchange.balances("ann")["USD"]["total"] == "1001.50"

    for text, query in ("name,USD\nann,1\nbenn,1\n", "?batch=july"), ("name,USD\nold,1\nbenn,1\n", ""):
        with pytest.raises(InvalidError, match="line 3: there is no account benn"):
            load(text, query)
    with pytest.raises(InvalidError, match="line 3: c-1 is on line 2 too"):
        load("name,USD\nann,1\nc-1,1\n", "?batch=july")
    assert load("name,USD\nc-1,1\nbenn,2\n", "?batch=july&create_accounts=true")["sums"] == {"USD": "3.00"}
    assert load("id,USD\nc-1,1\nc-2,4\n", "?batch=july&dry_run=true")["sums"] == {"USD": "4.00"}
    assert exchange.balances("ann")["USD"]["total"] == "1002.50"


def test_passwords_get_a_lower_cost_only_on_request(make_exchange):
    exchange = make_exchange(accounts={"hash_cost": 17}).up()
    sheet = ("name,password\n" + "".join(f"u{number},pw\n" for number in range(626))).encode()
    with pytest.raises(InvalidError, match=r"626 new plain passwords.* at most 625 .*--hash-cost 16"):
        exchange.api("POST", "/v1/load", sheet)
    loaded = exchange.api("POST", "/v1/load?hash_cost=4", sheet)
    assert (loaded["new_accounts"], loaded["hash_cost"]) == (626, 4)


def test_a_cheap_hash_gets_the_full_cost_after_the_first_login(make_exchange):
    exchange = make_exchange(accounts={"hash_cost": 6}).up()
    exchange.api("POST", "/v1/load", f"name,password_hash\nann,{passwords.hash_password('pw', 4)}\n".encode())

    def stored():
        with closing(sqlite3.connect(exchange.home.accounts_database)) as database:
            return database.execute("SELECT hash FROM credentials").fetchone()[0]

    assert passwords.cost_of(stored()) == 4
    exchange.login("ann", "pw")
    eventually(lambda: passwords.cost_of(stored()) == 6)
    assert passwords.matches("pw", stored())
    exchange.login("ann", "pw")
