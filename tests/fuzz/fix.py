"""What a FIX client can send, through the gateway and on into the engine."""

from gapless.tools.audit.checks import check_state
from tests.fix.rig import SYMBOLS, Rig
from tests.fix.wire import complete
from tests.fuzz.mutation import mutate, pieces

CONNECTIONS = 12
ORDER = "55={symbol}|54={side}|38=3|60=<TIME>|11=c{number}"
REQUESTS = [
    ("D", ORDER + "|40=2|44=10"),
    ("D", ORDER + "|40=4|44=10|99=10|59=1|111=1|453=2|448=a|802=1|523=b|448=c|354=3|355=a|b"),
    ("D", ORDER + "|40=1|59=3|110=2|18=G"),
    ("D", ORDER + "|40=2|44=9|59=6|126=20270115-09:00:00.250|18=6|528=P"),
    ("F", ORDER + "|41=c{earlier}|37=1"),
    ("G", ORDER + "|41=c{earlier}|40=2|44=11"),
    ("H", "11=c{earlier}|54=1|55={symbol}"),
    ("q", "11=m|530=1|55={symbol}|54={side}|60=<TIME>"),
    ("AF", "584=s|585=1|55={symbol}|54={side}"),
    ("V", "262=m|263=1|264=1|267=2|269=0|269=2|146=1|55={symbol}"),
    ("x", "320=r|559=0|55={symbol}"),
    ("e", "324=r|263=1|55={symbol}"),
    ("1", "112=t"),
    ("2", "7=2|16=0"),
    ("4", "123=Y|36={number}"),
    ("A", "98=0|108=1|141=Y|789=1"),
]
VALUES = [
    "",
    "0",
    "-1",
    "1",
    "Y",
    "7",
    "B",
    ".",
    "0.5",
    "1" * 16,
    "9" * 90,
    "0." + "0" * 70 + "1",
    "\xff",
    "=",
    "x" * 300,
]
TAGS = [0, 7, 8, 9, 10, 11, 16, 18, 34, 35, 36, 37, 38, 41, 43, 44, 54, 55, 89, 97, 99, 110, 111, 122, 126, 355, 453]


def _message(random, client):
    kind, fields = random.choice(REQUESTS)
    names = {"number": client.sent + 1, "earlier": client.sent - random.randrange(3)}
    data = client.encode(kind, fields.format(symbol=random.choice(SYMBOLS), side=random.choice("125"), **names))
    roll = random.random()
    if roll < 0.5:
        return mutate(random, data) if roll < 0.04 else data
    # With a sound length and checksum, so that the damage gets past the framing.
    begin, _, *fields, _, _ = data.decode().split("\x01")
    at = random.randrange(5 if roll < 0.9 and len(fields) > 5 else 0, len(fields))
    tag = random.choice((fields[at].partition("=")[0],) * 2 + (random.choice(TAGS),))
    fields[at : at + (random.random() < 0.75)] = [f"{tag}={random.choice(VALUES)}"]
    if roll > 0.95:
        fields = mutate(random, "\x01".join(fields).encode("latin-1")).decode("latin-1").split("\x01")
    return complete("\x01".join([begin, *fields]))


def fix_messages(random):
    """Nothing raises, the gateway writes only whole messages, and the books still balance."""
    rig = Rig(random.choice((1, 2)))
    clients = [rig.client(), rig.client(), rig.client(2, read_only=True)]
    for _ in range(CONNECTIONS):
        client = random.choice(clients)
        assert client.log_on("141=Y")[0][35] == "A"
        for piece in pieces(random, b"".join(_message(random, client) for _ in range(20))):
            client.write(piece)
        heard = client.received()
        assert not client.rest
        assert all(value for message in heard for _, value in message.pairs)
        assert client.wire is None or not client.connection.stalled
        yield "served" if client.wire else "closed"
        client.disconnect()
    if len(rig.engines) == 1:
        check_state(rig.engines[0].ledger)
