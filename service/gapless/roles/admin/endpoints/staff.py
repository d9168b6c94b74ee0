"""Staff, each with a token of their own."""

from msgspec import structs

from gapless.domain import changes
from gapless.errors import Refusal
from gapless.roles.admin import tokens
from gapless.roles.admin.api.routes import Routes
from gapless.roles.admin.api.staff import RIGHTS, NewStaff, Staff, StaffToken
from gapless.roles.admin.context import AdminContext
from gapless.roles.admin.errors import UnknownNameError

MAX_STAFF = 10_000  # revoked ones too

route = Routes()


@route("GET", "/v1/staff")
async def list_staff(context: AdminContext) -> list[Staff]:
    """List the staff, revoked ones too."""
    return [_view(one) for one in tokens.members(context.engine.ledger())]


@route("POST", "/v1/staff")
async def add_staff(context: AdminContext, actor: str, body: NewStaff) -> StaffToken:
    """Make a token, which is shown this once. A name that was revoked can be given a new one."""
    async with context.editing_staff:
        ledger = await context.engine.settled_ledger()
        known = tokens.member(ledger, body.name)
        if known is not None and known.digest:
            raise Refusal(f"{known.name} has a token; to replace it or change its rights, revoke it first")
        if known is None and len(tokens.members(ledger)) >= MAX_STAFF:
            raise Refusal(f"the venue is at its limit of {MAX_STAFF:,} staff names; use a revoked one again")
        member, token = tokens.issue(body.name, tuple(right for right in RIGHTS if right in body.rights), actor)
        await _store(context, member, actor, f"added, with {', '.join(member.rights)}")
    return StaffToken(**structs.asdict(_view(member)), token=token)


@route("DELETE", "/v1/staff/{member}")
async def revoke_staff(context: AdminContext, actor: str, member: str) -> Staff:
    """Revoke a token, at once."""
    async with context.editing_staff:
        if (known := tokens.member(context.engine.ledger(), member)) is None:
            raise UnknownNameError(f"there is no member of staff {member[:64]!r}")
        revoked = structs.replace(known, digest="")
        await _store(context, revoked, actor, "revoked")
    return _view(revoked)


async def _store(context: AdminContext, member: tokens.Member, actor: str, what: str) -> None:
    await context.engine.make(tokens.record(member, actor), changes.Noted(f"staff {member.name} {what}", actor=actor))


def _view(member: tokens.Member) -> Staff:
    return Staff(member.name, member.rights, member.added_by, revoked=not member.digest)
