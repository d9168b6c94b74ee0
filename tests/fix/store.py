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

    def trade(self, random, symbols, prices=(99, 100, 101)):
        name, roll = f"c{self.initiator.sent}", random.random()
        old_name, symbol, side = random.choice(self.recent) if self.recent else ("none", symbols[0], 1)
        terms = f"38={random.randint(1, 9)}|40=2|44={random.choice(prices)}"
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
        if random.random() < 0.1:  # then the order is found by its id alone, or is rejected
            symbol = random.choice([*symbols, "NOPE"])
        self.request(request[0], f"11={name}|55={symbol}|54={side}|60=<TIME>|{request[1]}")

    def request(self, kind, fields):
        self.requests[self.initiator.sent + 1] = kind, fields
        self.initiator.post(kind, fields)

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

    def fills(self):
        """Their match numbers."""
        return sorted(int(message[527]) for message in self.heard if message.get(150) == "F")

    def unanswered(self):
        return {fields.split("|")[0].removeprefix("11=") for _, fields in self.requests.values()} - set(self._answers())

    def repeated(self):
        """The requests that were answered twice, and the ExecIDs that came twice."""
        names = self._answers() + [message[17] for message in self.heard if 17 in message]
        return [name for name, count in Counter(names).items() if count > 1]

    def _answers(self):
        return [each[11] for each in self.heard if each.get(150, "8") in "058" or (each[150] == "4" and 41 in each)]

    def _resend(self, first):
        for number in range(first, self.initiator.sent + 1):
            kind, fields = self.requests.get(number, ("4", f"123=Y|36={number + 1}"))
            self.initiator.post(kind, f"43=Y|122=<TIME>|{fields}", number)
