"""Several datagrams that come in one read."""

from tests.stream.test_subscriber import Consumer, datagram


class CountingConsumer(Consumer):
    deliveries = 0

    def deliver(self, data, start, end, first_seq):
        super().deliver(data, start, end, first_seq)
        self.deliveries += 1


def test_neighbours_are_delivered_as_one_and_holes_are_asked_for():
    consumer = CountingConsumer(0)
    forged = datagram(7, 8, secret=b"x" * 32)
    consumer.core.on_run([datagram(1, 2), datagram(3, 2), datagram(3, 6), forged, datagram(9, 9), datagram(2, 3)], 0)
    consumer.wait(1)
    assert (consumer.heard, consumer.deliveries, consumer.requests) == (list(range(1, 7)), 1, [(7, 2)])
    consumer.core.on_run([datagram(7, 8), datagram(12, 11)], consumer.now_ns)
    assert (consumer.heard, consumer.core.reorderer.behind()) == (list(range(1, 10)), 2)
