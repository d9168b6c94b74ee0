from gapless_protocol import mold

DAY, NEXT_DAY = b"SESSION001", b"SESSION002"


def datagram(seq, *messages, session=DAY):
    return mold.header(session, seq, len(messages)) + b"".join(len(one).to_bytes(2) + one for one in messages)


def test_datagrams_in_sequence_are_joined_past_a_malformed_one():
    received = [datagram(1, b"a", b"b"), datagram(3, b"stray")[:-1], datagram(3, b"c")]
    assert mold.joined(received) == [datagram(1, b"a", b"b", b"c")]


def test_a_gap_a_repeat_a_heartbeat_an_end_and_another_session_are_left_as_they_came():
    received = [datagram(1, b"a"), datagram(3, b"c"), datagram(3, b"c"), datagram(4), datagram(4, b"d")]
    received += [mold.header(DAY, 5, mold.END_OF_SESSION), datagram(5, b"e"), datagram(6, b"f", session=NEXT_DAY)]
    assert mold.joined(received) == received


def test_a_joined_count_never_reads_as_the_end_of_the_session():
    received = [datagram(1, *[b""] * mold.MAX_COUNT), datagram(1 + mold.MAX_COUNT, b"")]
    assert mold.joined(received) == received
