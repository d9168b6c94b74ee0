"""Every endpoint, by method and path."""

from gapless.roles.admin.endpoints import (
    accounts,
    bulk,
    busts,
    calendar,
    corporate_actions,
    history,
    keys,
    market,
    orders,
    past,
    staff,
    venue,
)

ENDPOINTS = {
    (endpoint.method, endpoint.path): endpoint
    for module in (
        venue,
        calendar,
        market,
        corporate_actions,
        busts,
        accounts,
        keys,
        bulk,
        orders,
        history,
        past,
        staff,
    )
    for endpoint in module.route
}
