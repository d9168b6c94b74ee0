"""Order entry apart from any wire format.

A `Gateway` holds a `Lease` on each account that is in use, and the lease has one `Attachment` on each `Partition`.
A port gives each of its clients a `Session`, logs it in at the gateway, and passes its orders to `PreTrade`.
"""
