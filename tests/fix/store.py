"""What a FIX engine does about gaps, for an `Initiator`, and a trader behind it that checks what it hears."""

from collections import Counter

ADMIN = set("012345A")


class Store:
    def __init__(self, initiator):
        self.initiator = initiator
        self.requests = {}  # by number
        self.expected = 1
        self.asked_through = 0
        self.is_logged_on = False
        self.heard = []  # the application messages
        self.recent = []

    def log_on(self):
        self.is_logged_on, self.asked_through, self.initiator.rest = False, 0, b""
        self.initiator.post("A", f"98=0|108=30|554={self.initiator.secret}")

    def trade(self, random, symbols):
        name, roll = f"c{self.initiator.sent}", random.random()
        old_name, symbol, side = random.choice(self.recent) if self.recent else ("none", symbols[0], 1)
        terms = f"38={random.randint(1, 9)}|40=2|44={random.randint(99, 101)}"
        if roll < 0.1:
            self.initiator.post("1", "112=x")
            return
        if roll < 0.25:
            request = "F", f"41={old_name}"
        elif roll < 0.4:
            request = "G", f"41={old_name}|{terms}"
        else:
            request, symbol, side = ("D", terms), random.choice(symbols), random.randint(1, 2)
        self.recent = [*self.recent[-5:], (name, symbol, side)]
        fields = f"11={name}|55={symbol}|54={side}|60=<TIME>|{request[1]}"
        self.requests[self.initiator.sent + 1] = request[0], fields
        self.initiator.post(request[0], fields)

    def take(self, messages):
        """One that comes early is dropped, and asked for again."""
        for message in messages:
            kind, number = message[35], int(message[34])
            assert kind not in ("3", "j"), message
            assert "too low" not in message.get(58, ""), message
            assert number >= self.expected or message.get(43) == "Y", message
            self.is_logged_on |= kind == "A"
            if kind == "2":
                self._resend(int(message[7]))
            elif kind == "1":
                self.initiator.post("0", f"112={message[112]}")
            if kind == "4" and number <= self.expected:
                self.expected = max(self.expected, int(message[36]))
            elif number == self.expected:
                self.expected += 1
                self.heard += [message] * (kind not in ADMIN)
            elif number > max(self.expected, self.asked_through) and self.is_logged_on:
                self.initiator.post("2", f"7={max(self.expected, self.asked_through + 1)}|16={number}")
                self.asked_through = number

    def check(self, reports, fills):
        """Against the number of the key's reports in the journal, and the match numbers of its fills."""
        assert len(self.heard) == reports, (len(self.heard), reports)
        assert sorted(int(message[527]) for message in self.heard if message.get(150) == "F") == sorted(fills)
        assert max(Counter(message[17] for message in self.heard if 17 in message).values(), default=1) == 1
        answers = [each for each in self.heard if each[35] == "9" or each[150] in "058" or 41 in each]
        asked = [fields.split("|")[0].removeprefix("11=") for _, fields in self.requests.values()]
        assert sorted(answer[11] for answer in answers) == sorted(asked)

    def _resend(self, first):
        for number in range(first, self.initiator.sent + 1):
            kind, fields = self.requests.get(number, ("4", f"123=Y|36={number + 1}"))
            self.initiator.post(kind, f"43=Y|122=<TIME>|{fields}", number)
