"""Each account's fills, and its position and profit over time. Sums are exact; only the records are floats."""

import dataclasses
import html
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from typing import Any

from gapless.domain import kinds, money
from gapless.domain.account import Account
from gapless.domain.instrument import Instrument
from gapless.domain.ledger import Ledger
from gapless.domain.order_report import OrderReport
from gapless_protocol import codes
from gapless_protocol.client.orders import EPOCH

Record = dict[str, Any]
LIQUIDITY = {codes.ADDED: "maker", codes.ADDED_HIDDEN: "maker", codes.REMOVED: "taker"}
PLOTTED = ("price", "position", "profit")
PLOTTED_POINTS = 5_000  # of one line


@dataclasses.dataclass(slots=True)
class Holding:
    """Since the replay began. Money is in the quote asset's smallest unit."""

    account: str
    instrument: Instrument
    twice_the_price: int
    lots: int = 0
    cash: int = 0  # before fees
    fees: int = 0


class Results:
    def __init__(self, ledger: Ledger, timezone: tzinfo, twice_the_middle: Callable[[int], int]) -> None:
        self.fills: list[Record] = []
        self.samples: list[Record] = []
        self._ledger, self._timezone, self._twice_the_middle = ledger, timezone, twice_the_middle
        self._holdings: dict[tuple[int, int], Holding] = {}

    def on_fill(self, report: OrderReport) -> None:
        """A bust is a fill with the opposite quantity and fee."""
        instrument, account = self._ledger.instrument(report.instrument), self._ledger.account(report.account)
        assert isinstance(account, Account)
        price, buys, is_bust = int(report.last_price), report.side == codes.BUY, report.kind == kinds.BROKEN
        lots = -int(report.last_quantity) if is_bust else int(report.last_quantity)
        fee = money.to_int(report.fee) + money.to_int(report.tax)
        key = int(report.account), int(report.instrument)
        holding = self._holdings.get(key) or self._holdings.setdefault(key, Holding(account.spec.name, instrument, 0))
        bought = lots if buys else -lots
        holding.lots += bought
        holding.cash -= instrument.value(price, bought)
        holding.fees += fee
        holding.twice_the_price = 2 * price
        self.fills.append(
            self._heading(report.time_ns, holding)
            | {
                "side": "buy" if buys else "sell",
                "quantity": self._quantity(instrument, lots),
                "price": price / 10**instrument.spec.price_decimals,
                "fee": fee / instrument.quote_unit,
                "liquidity": "bust" if is_bust else LIQUIDITY.get(report.liquidity, "cross"),
                "order": int(report.order_id),
                "position": self._quantity(instrument, holding.lots),
            }
        )

    def sample(self, time_ns: int) -> None:
        if self._holdings:
            self.samples += self.positions(time_ns)

    def positions(self, time_ns: int) -> list[Record]:
        return [self._position(time_ns, holding) for holding in self._holdings.values()]

    def _position(self, time_ns: int, holding: Holding) -> Record:
        instrument = holding.instrument
        twice = holding.twice_the_price = self._twice_the_middle(instrument.number) or holding.twice_the_price
        parts = 2 * int(instrument.price_step)  # of the smallest unit: the middle may lie between two prices
        worth = holding.lots * twice * money.to_int(instrument.step_value)
        return self._heading(time_ns, holding) | {
            "position": self._quantity(instrument, holding.lots),
            "price": twice / (2 * 10**instrument.spec.price_decimals),
            "cash": (holding.cash - holding.fees) / instrument.quote_unit,
            "fees": holding.fees / instrument.quote_unit,
            "profit": ((holding.cash - holding.fees) * parts + worth) / (parts * instrument.quote_unit),
        }

    def _heading(self, time_ns: int, holding: Holding) -> Record:
        time: datetime = (EPOCH + timedelta(microseconds=time_ns // 1_000)).astimezone(self._timezone)
        return {"time": time, "account": holding.account, "symbol": holding.instrument.spec.symbol}

    def _quantity(self, instrument: Instrument, lots: int) -> float:
        return float(lots * instrument.spec.lot / 10 ** self._ledger.asset(instrument.base).spec.decimals)


def figure(positions: list[Record]) -> Any:
    """Price, position and profit, one above the other."""
    # Importing plotly takes longer than most backtests.
    from plotly.colors import qualitative
    from plotly.subplots import make_subplots

    lines: dict[str, list[Record]] = {}
    for record in positions:
        lines.setdefault(html.escape(f"{record['account']} {record['symbol']}"), []).append(record)
    drawn = make_subplots(rows=len(PLOTTED), shared_xaxes=True, vertical_spacing=0.03)
    for index, (name, records) in enumerate(lines.items()):
        shown = records[::-1][:: -(-len(records) // PLOTTED_POINTS)][::-1]
        times = [record["time"].replace(tzinfo=None) for record in shown]
        style = {"shape": "hv", "color": qualitative.Safe[index % len(qualitative.Safe)]}
        for row, column in enumerate(PLOTTED, 1):
            values = [record[column] for record in shown]
            drawn.add_scatter(
                x=times, y=values, name=name, legendgroup=name, showlegend=row == 1, line=style, row=row, col=1
            )
    for row, column in enumerate(PLOTTED, 1):
        drawn.update_yaxes(title_text=column, row=row, col=1)
    return drawn.update_layout(template="plotly_white", hovermode="x unified")
