"""Every endpoint, by method and path."""

from gapless.roles.admin.endpoints import accounts, bulk, calendar, history, market, orders, past, staff, venue

ENDPOINTS = {
    (endpoint.method, endpoint.path): endpoint
    for module in (venue, calendar, market, accounts, bulk, orders, history, past, staff)
    for endpoint in module.route
}
