"""Every endpoint, by method and path."""

from gapless.roles.admin.endpoints import accounts, bulk, calendar, history, keys, market, orders, past, staff, venue

ENDPOINTS = {
    (endpoint.method, endpoint.path): endpoint
    for module in (venue, calendar, market, accounts, keys, bulk, orders, history, past, staff)
    for endpoint in module.route
}
