"""Every endpoint, by method and path."""

from gapless.roles.admin.endpoints import accounts, bulk, history, market, orders, venue

ENDPOINTS = {
    (endpoint.method, endpoint.path): endpoint
    for module in (venue, market, accounts, bulk, orders, history)
    for endpoint in module.route
}
