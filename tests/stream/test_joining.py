from unittest.mock import Mock

from gapless.config.settings import GatewaySettings
from gapless.domain import changes, commands, kinds
from gapless.domain.codecs import reports
from gapless.domain.ledger import Ledger
from gapless.engine.executor import Executor
from gapless.entry.partition import Partition


def test_a_gateway_that_was_retired_before_it_heard_that_it_had_joined_goes_on():
    engine, answers = Executor(Ledger()), []
    gateway = Partition(Ledger(partial=True), 7, Mock(), GatewaySettings(), answers.append)
    join = gateway.outbox.take()
    retire = commands.batch(kinds.ENGINE_SOURCE, 1, commands.change(changes.Retired(7)))
    heard = b"".join(engine.execute(batch, 1, 0) for batch in (join, retire, join))
    gateway.deliver(heard, 0, len(heard), 1)
    gateway.in_flight.add(commands.bare(kinds.MARK))
    gateway.in_flight.when_answered(answers.append)
    heard = engine.execute(gateway.outbox.take(), 1, 0)
    gateway.deliver(heard, 0, len(heard), 4)
    assert [reports.header_number(answer, 0) for answer in answers] == [1, 2]
