"""Every endpoint, by method and path."""

from gapless.roles.admin.endpoints import accounts, bulk, history, market, orders, staff, venue

ENDPOINTS = {
    (endpoint.method, endpoint.path): endpoint
    for module in (venue, market, accounts, bulk, orders, history, staff)
    for endpoint in module.route
}
