import pytest

from tests.wire import cancel, enter


@pytest.mark.parametrize("topology", ["split", "colocated"])
@pytest.mark.parametrize("ack", ["disk", "memory"])
def test_a_trade_settles_and_survives_a_restart(make_exchange, topology, ack):
    exchange = make_exchange(topology=topology, ack=ack).up()
    buyer, seller = exchange.trader("alice", USD=1000), exchange.trader("bob", AAPL=50)
    seller.send(enter(1, "S", 30, "9.50"), enter(2, "S", 20, "9.80"))
    assert [message.kind for message in seller.drain()] == ["A", "A"]
    buyer.send(enter(1, "B", 80, "10"))
    heard = [buyer.read() for _ in range(3)]
    assert [(message.kind, message.quantity) for message in heard] == [("A", 80), ("E", 30), ("E", 20)]
    assert exchange.balances("alice")["USD"] == {"total": "519.00", "held": "300.00", "available": "219.00"}

    assert exchange.down() == [0]
    exchange.up()
    again = exchange.login("alice", session=buyer.session)
    assert [again.payload() for _ in range(3)] == [message.raw for message in heard]
    again.send(cancel(1))
    assert again.read().quantity == 30
    assert exchange.balances("alice")["USD"] == {"total": "519.00", "held": "0", "available": "519.00"}
    assert "Traceback" not in exchange.log()
