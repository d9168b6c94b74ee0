"""Loads accounts and balances: the whole file is checked, then sent as one batch."""

import asyncio
import re
from collections import Counter
from itertools import islice

from msgspec import UNSET, structs

from gapless.domain import changes, limits
from gapless.domain.ledger import Ledger
from gapless.errors import Refusal
from gapless.roles.admin import rights
from gapless.roles.admin.api import requests, responses
from gapless.roles.admin.api.routes import Routes, Routing
from gapless.roles.admin.context import AdminContext, account_or_none, stated
from gapless.roles.admin.endpoints import accounts, firms
from gapless.roles.admin.endpoints.bulk_file import BulkFile, Row
from gapless.roles.admin.errors import InvalidError
from gapless.roles.admin.pacing import paced
from gapless.runtime import passwords
from gapless_protocol.amounts import to_text

MAX_CHANGES = 600_000  # accounts and deposits in one file
MAX_HASH_WORK = 10_000 * 2**13  # scrypt's N, summed over a file's passwords: some minutes
INLINE_COST = 8  # a hash this cheap takes less than handing it to a thread
PASSWORDS_PER_CALL = 20_000
ROUNDED = re.compile(r"[0-9](\.[0-9]+)?E\+[0-9]+")

route = Routes()


@route("POST", "/v1/load", Routing.REPLICATED)
async def load(
    context: AdminContext, actor: str, held: rights.Rights, query: requests.LoadQuery, body: bytes
) -> responses.Loaded:
    """Load accounts and balances from CSV, all or nothing. A repeat adds only what is missing."""
    async with context.adding_accounts:
        ledger = await context.engine.settled_ledger()
        file = BulkFile(body, {name: asset.spec for name, asset in ledger.asset_names.items() if asset.spec.listed})
        plan = _Plan(ledger, query.batch, actor, file.has_passwords)
        async for row in paced(file.rows()):
            if row.amounts:
                rights.require(held, ["money"], f"line {row.line}: an amount")
            for field in stated(row.settings).keys() - rights.HARMLESS_SETTINGS:
                rights.require(held, [rights.right_for_setting(field)], f"line {row.line}: {field}")
            try:
                plan.take(row)
            except Refusal as refusal:
                file.problems.add(row.line, refusal)
            if len(plan.accounts) + len(plan.firm_keys) + len(plan.deposits) > MAX_CHANGES:
                file.problems.add(row.line, f"the limit is {MAX_CHANGES:,} accounts and deposits; split it here")
                break
        if plan.is_top_up and not (file.has_passwords or query.create_accounts):
            for spec in plan.accounts:
                problem = f"there is no account {spec.name}, and a top-up creates none without --create-accounts"
                file.problems.add(plan.lines[spec.name.upper()], problem)
        file.problems.raise_any()
        if plan.accounts:
            rights.require(held, ["accounts"], f"the new account {plan.accounts[0].name}")
        if not plan.lines:
            raise InvalidError("the file has no rows below its header")
        full_cost = context.settings.accounts.hash_cost
        cost = full_cost if query.hash_cost is UNSET else min(query.hash_cost, full_cost)
        _require_affordable(len(plan.plain), cost)
        if not query.dry_run:
            await _store_passwords(context, plan, cost)
            await _apply(context, plan)
    return responses.Loaded(
        new_accounts=len(plan.accounts),
        known_accounts=plan.known_accounts,
        new_deposits=len(plan.deposits),
        repeated_deposits=plan.repeated_deposits,
        hash_cost=cost if plan.plain and cost < full_cost else None,
        applied=not query.dry_run,
        sums=plan.sums(),
    )


def _require_affordable(count: int, cost: int) -> None:
    if count << cost > MAX_HASH_WORK:
        raise InvalidError(
            f"the file has {count:,} new plain passwords, and one load hashes at most {MAX_HASH_WORK >> cost:,} at "
            f"scrypt cost {cost}; split it, give a password_hash column, or accept weaker hashes until each first "
            f"login with --hash-cost {(MAX_HASH_WORK // count).bit_length() - 1} or less"
        )


class _Plan:
    def __init__(self, ledger: Ledger, batch: str, actor: str, needs_passwords: bool) -> None:
        self.accounts: list[changes.AccountSet] = []
        self.deposits: list[changes.Transfer] = []
        self.firm_keys: list[changes.Change] = []
        self.plain: dict[str, str] = {}
        self.hashed: dict[str, str] = {}
        self.lines: dict[str, int] = {}  # where each login, in capitals, is
        self.is_top_up = batch != requests.OPENING_BATCH  # or once an account that exists gets money
        self.known_accounts = 0
        self.repeated_deposits = 0
        self._ledger = ledger
        self._batch = batch
        self._actor = actor
        self._needs_passwords = needs_passwords
        self._id_lines: dict[str, int] = {}
        self._folded_id_lines: dict[str, int] = {}
        self._supplies = Counter[int]()
        self._memo_key = f"load {batch}"
        # The ledger forgets old transfer ids. While it knows a batch's first, it knows them all.
        first_id = ledger.memos.get(self._memo_key)
        if first_id is not None and first_id not in ledger.transfers:
            raise Refusal(f"the batch {batch} is too old to tell which of its deposits were made; name a new batch")

    def take(self, row: Row) -> None:
        known = account_or_none(self._ledger, row.name or row.settings.id or "")
        if known is None and not row.name:
            raise Refusal(f"the name is empty, and no account has the id {row.settings.id}")
        name = row.name if known is None else known.spec.name
        self._require_first(name, row)
        number = self._add_account(row) if known is None else self._keep_account(row, known.spec)
        deposits_before = len(self.deposits)
        for asset, amount in row.amounts:
            self._deposit(name, number, asset, amount)
        self.is_top_up |= known is not None and len(self.deposits) > deposits_before

    def sums(self) -> dict[str, str]:
        specs = (self._ledger.asset(number).spec for number in sorted(self._supplies))
        return {spec.name: to_text(self._supplies[spec.asset], spec.decimals) for spec in specs}

    def batch(self) -> list[changes.Change]:
        made: list[changes.Change] = [*self.accounts, *self.firm_keys, *self.deposits]
        if self.deposits and self._memo_key not in self._ledger.memos:
            made.append(changes.MemoSet(self._memo_key, self.deposits[0].id, actor=self._actor))
        return made

    def require_room(self, asset: changes.AssetSet, amount: int = 0) -> None:
        now = self._ledger.asset(asset.asset)
        if not now.spec.listed:
            raise Refusal(f"{asset.name} is delisted")
        if now.supply + self._supplies[asset.asset] + amount > limits.MAX_SUPPLY:
            raise Refusal(f"the venue holds at most {to_text(limits.MAX_SUPPLY, asset.decimals)} {asset.name}")

    def recheck(self) -> None:
        """Other changes went on while the passwords were hashed."""
        for number in self._supplies:
            self.require_room(self._ledger.asset(number).spec)

    def _require_first(self, login: str, row: Row) -> None:
        name, long_id = login.upper(), row.settings.id or ""
        if earlier := self.lines.get(name) or self._folded_id_lines.get(name):
            raise Refusal(f"{row.name or login} is on line {earlier} too")
        if long_id:
            if earlier := self._id_lines.get(long_id) or self.lines.get(long_id.upper()):
                raise Refusal(f"{long_id} is on line {earlier} too")
            self._id_lines[long_id] = self._folded_id_lines[long_id.upper()] = row.line
        self.lines[name] = row.line

    def _add_account(self, row: Row) -> int:
        number = len(self._ledger.accounts) + len(self.accounts) + 1
        if number > limits.MAX_ACCOUNTS:
            raise Refusal(f"the venue would pass its limit of {limits.MAX_ACCOUNTS:,} accounts")
        if not requests.LOGIN.match(row.name):
            raise Refusal(f"there is no account {row.name[:64]!r}; a new name is {requests.LOGIN_RULE}")
        if ROUNDED.fullmatch(row.name):
            raise Refusal(f"{row.name} may have been rounded by a spreadsheet; write all of its digits")
        spec = changes.AccountSet(
            number, row.name, actor=self._actor, **accounts.stored_fields(self._ledger, row.settings, None)
        )
        accounts.require_unambiguous(self._ledger, spec)
        if row.password:
            self.plain[spec.name] = row.password
        elif row.password_hash:
            self.hashed[spec.name] = row.password_hash
        elif self._needs_passwords:
            raise Refusal(f"{spec.name} is a new account, and has no password")
        elif spec.name.upper() in ("TOTAL", "TOTALS", "SUM", "SUBTOTAL", "SUBTOTALS"):
            raise Refusal(f"{spec.name} looks like a spreadsheet's sum; remove it, or add that account by itself first")
        self.accounts.append(spec)
        self.firm_keys += firms.key_changes(self._ledger, spec, self._actor)
        return number

    def _keep_account(self, row: Row, spec: changes.AccountSet) -> int:
        wanted = structs.replace(spec, **accounts.stored_fields(self._ledger, row.settings, spec))
        if wanted != spec and (ours := accounts.controls(self._ledger, wanted)) != (
            theirs := accounts.controls(self._ledger, spec)
        ):
            name = next(name for name in ours if ours[name] != theirs[name])
            raise Refusal(f"{spec.name} exists with {name} {theirs[name]!r}, and a load changes no account's settings")
        self.known_accounts += 1
        return spec.account

    def _deposit(self, name: str, account: int, asset: changes.AssetSet, amount: int) -> None:
        transfer_id = f"load:{self._batch}:{name.upper()}:{asset.name}"
        earlier = self._ledger.transfers.get(transfer_id)
        if earlier is None:
            if (known := self._ledger.account(account)) is not None and known.spec.closed:
                raise Refusal(f"{name} is closed; reopen it first")
            self.require_room(asset, amount)
            self._supplies[asset.asset] += amount
            self.deposits.append(changes.Transfer(transfer_id, account, asset.asset, amount, actor=self._actor))
        elif earlier == (account, asset.asset, amount):
            self.repeated_deposits += 1
        else:
            given = f"{to_text(earlier[2], asset.decimals)} {asset.name}"
            raise Refusal(f"the batch {self._batch} gave {name} {given} already; to add more, name a new batch")


async def _store_passwords(context: AdminContext, plan: _Plan, cost: int) -> None:
    """Before the accounts exist, so that none is ever without its password."""
    hashes = dict(plan.hashed)
    if context.settings.accounts.built_in and not (plan.plain or plan.hashed):
        hashes = {spec.name: accounts.unmatched_hash(context) async for spec in paced(plan.accounts)}
    async for name, password in paced(plan.plain.items()):
        if cost <= INLINE_COST:
            hashes[name] = passwords.hash_password(password, cost)
        else:
            hashes[name] = await asyncio.to_thread(passwords.hash_password, password, cost)
    pairs = iter(hashes.items())
    versions: dict[str, int] = {}
    while some := dict(islice(pairs, PASSWORDS_PER_CALL)):
        versions |= await context.set_passwords({}, some, "nothing was loaded, so try again")
    plan.accounts = [
        structs.replace(spec, password_version=versions.get(spec.name, UNSET)) async for spec in paced(plan.accounts)
    ]


async def _apply(context: AdminContext, plan: _Plan) -> None:
    plan.recheck()
    if refusals := [refused for refused in await context.engine.submit(plan.batch()) if refused.code != "repeated"]:
        raise Refusal(
            f"{len(refusals):,} deposits were refused after the check ({refusals[0].reason}) and the rest is loaded; "
            "load the file again once that is put right"
        )
