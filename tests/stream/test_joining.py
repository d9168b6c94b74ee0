from unittest.mock import Mock

from gapless.config.settings import GatewaySettings
from gapless.domain import changes, commands, kinds
from gapless.domain.ledger import Ledger
from gapless.engine.executor import Executor
from gapless.ports.ouch.core import Gateway


def test_a_gateway_that_was_retired_before_it_heard_that_it_had_joined_goes_on():
    engine, port = Executor(Ledger()), Mock(**{"answered.return_value": None})
    gateway = Gateway(Ledger(partial=True), 7, port, GatewaySettings())
    join = gateway.outbox.take()
    retire = commands.batch(kinds.ENGINE_SOURCE, 1, commands.change(changes.Retired(7)))
    heard = b"".join(engine.execute(batch, 1, 0) for batch in (join, retire, join))
    gateway.deliver(heard, 0, len(heard), 1)
    gateway.flights.add_for_shell(commands.bare(kinds.MARK))
    heard = engine.execute(gateway.outbox.take(), 1, 0)
    gateway.deliver(heard, 0, len(heard), 4)
    assert [call.args[0] for call in port.answered.call_args_list] == [1, 2]
