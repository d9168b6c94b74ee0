"""What FIX 4.4 allows in the messages that gapless takes: their tags, and each tag's format and values.

In a list of tags, `!` marks a required one. The count of a repeating group stands for the whole group.
"""

from typing import Final

LAST_TAG: Final = 956
_RETIRED = (
    "20 24 46 47 51 76 86 92 101 105 109 125 166 173 174 175 176 177 178 179 180 181 182 183 184 185 186 187 204 205 "
    "219 261 314 319 370 439 440 449 450 465 653 685 809 831"
)
MESSAGE_TYPES: Final = frozenset(
    [bytes([letter]) for letter in b"0123456789ABCDEFGHJKLMNPQRSTVWXYZabcdefghijklmnopqrstuvwxyz"]
    + [bytes([0x41, letter]) for letter in b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    + [bytes([0x42, letter]) for letter in b"ABCDEFGH"]
)

_HEADER = "8 9 35! 34! 49! 52! 56! 43 50 57 90 91 97 115 116 122 128 129 142 143 144 145 212 213 347 369 627"
_TRAILER = "93 89 10"
_TEXT = "58 354 355"
_INSTRUMENT = (
    "22 48 55 65 106 107 167 200 201 202 206 207 223 224 225 226 227 228 231 239 240 255 348 349 350 351 454 460 461 "
    "470 471 472 541 543 667 691 762 864 873 874 875 876 947"
)
_UNDERLYING = (
    "311 241 242 243 244 245 246 247 256 305 306 307 308 309 310 312 313 315 316 317 318 362 363 364 365 435 436 457 "
    "462 463 542 592 593 594 595 763 810 877 878 879 882 883 884 885 886 887 941"
)
_FINANCING = "788 898 913 914 915 916 917 918 919"
_QUANTITY = "38 152 468 469 516"
_ABOUT_ORDER = f"11! 54! 1 453 526 583 660 711 {_INSTRUMENT} {_FINANCING}"
_ORDER = (
    f"{_ABOUT_ORDER} {_QUANTITY} {_TEXT} 40! 60! 12 13 15 18 21 44 59 63 64 70 75 77 78 99 100 110 111 114 120 121 "
    "126 168 192 193 203 210 211 218 220 221 222 229 235 236 376 377 386 388 389 423 427 432 479 480 481 494 497 513 "
    "528 529 544 581 582 589 590 591 635 640 662 663 696 697 698 699 701 761 775 835 836 837 838 840 841 842 843 844 "
    "846 847 848 849 854"
)
_ABOUT_SECURITY = f"15 336 555 625 668 711 869 870 {_INSTRUMENT}"
_BODIES = {
    "0": "112",
    "1": "112!",
    "2": "7! 16!",
    "3": f"45! 371 372 373 {_TEXT}",
    "4": "36! 123",
    "5": _TEXT,
    "A": "98! 108! 95 96 141 383 384 464 553 554 789",
    "D": f"{_ORDER} 23 81 117 140 232",
    "F": f"{_ABOUT_ORDER} {_QUANTITY} {_TEXT} 41! 60! 37 66 376 581 586",
    "G": f"{_ORDER} 41! 37 66 586",
    "H": f"{_ABOUT_ORDER} 37 790",
    "V": "146! 262! 263! 264! 267! 265 266 286 386 546 547 812 815",
    "e": f"263! 324! {_ABOUT_SECURITY}",
    "j": f"372! 380! 45 379 {_TEXT}",
    "q": f"11! 60! 530! 54 336 526 625 {_INSTRUMENT} {_UNDERLYING} {_TEXT}",
    "x": f"320! 559! 263 {_ABOUT_SECURITY} {_FINANCING} {_TEXT}",
    "AF": f"584! 585! 1 54 336 453 625 660 {_INSTRUMENT} {_UNDERLYING}",
}
# By the tag of the count. The first member starts each entry.
_GROUPS = {
    78: "79 80 467 539 661 736",
    146: f"55 {_INSTRUMENT} 555 711",
    232: "233 234",
    267: "269",
    384: "372 385",
    386: "336 625",
    453: "448 447 452 802",
    454: "455 456",
    457: "458 459",
    539: "524 525 538 804",
    555: (
        "600 248 249 250 251 252 253 254 257 556 596 597 598 599 601 602 603 604 607 608 609 610 611 612 613 614 615 "
        "616 617 618 619 620 621 622 623 624 739 740 764 942 955 956"
    ),
    604: "605 606",
    627: "628 629 630",
    711: _UNDERLYING,
    802: "523 803",
    804: "545 805",
    864: "865 866 867 868",
    870: "871 872",
    887: "888 889",
}

# Formats
UNKNOWN: Final = 0
STRING: Final = 1
CHAR: Final = 2
NATURAL: Final = 3  # a sequence number, a length or a count
DECIMAL: Final = 4
TIMESTAMP: Final = 5
INTEGER: Final = 6
BOOLEAN: Final = 7
WORDS: Final = 8  # a string with a list of allowed values
DATA: Final = 9  # any bytes; the field before it gives their number

_FORMATS = {
    CHAR: "13 21 40 54 59 63 77 81 150 206 263 269 317 385 388 447 468 480 481 497 525 528 530 544 589 590 591 613 624",
    NATURAL: "7 9 16 34 36 45 90 93 95 212 348 350 352 354 356 358 360 362 364 369 383 445 618 621 630 789",
    DECIMAL: (
        "12 14 31 32 38 44 80 99 110 111 140 151 152 192 202 210 211 218 223 227 228 231 236 245 246 252 253 316 389 "
        "435 436 469 516 612 614 615 623 640 662 697 810 849 867 869 879 882 883 884 885 886 898"
    ),
    TIMESTAMP: "52 60 122 126 168 586 629",
    INTEGER: (
        "98 108 201 203 226 244 251 264 265 315 371 373 380 423 427 452 460 462 538 559 581 582 585 607 660 661 663 "
        "668 698 775 788 803 805 812 815 835 836 837 838 840 841 842 843 844 846 847 854 865 871 875 919"
    ),
    BOOLEAN: "43 97 114 121 123 141 266 377 464 547",
    DATA: "89 91 96 213 349 351 353 355 357 359 361 363 365 446 619 622",
}
_LETTERS = {
    13: "123456",
    21: "123",
    40: "12346789DEGIJKLMP",
    54: "123456789ABCDEFG",
    59: "01234567",
    63: "0123456789",
    77: "CFOR",
    81: "0123456",
    263: "012",
    269: "0123456789ABC",
    385: "RS",
    388: "0123456",
    447: "123456789ABCDEFGHI",
    468: "012",
    480: "MNOY",
    481: "123NY",
    497: "NY",
    528: "AGIPRW",
    530: "1234567",
    544: "123",
    589: "012",
    590: "012",
    591: "01",
}
# The lowest and the highest value of an integer.
RANGES: Final = {
    98: (0, 6),
    201: (0, 1),
    203: (0, 1),
    265: (0, 1),
    380: (0, 7),
    423: (1, 11),
    427: (0, 2),
    452: (1, 38),
    460: (1, 13),
    559: (0, 4),
    581: (1, 8),
    582: (1, 4),
    585: (1, 8),
    775: (0, 2),
    854: (0, 1),
}
_WORDS = {
    18: " ".join("0123456789ABCDEFGHIJKLMNOPQRSUVWXYZabcde"),
    22: " ".join("123456789ABCDEFGHIJ"),
    167: (
        "ABS AMENDED AN BA BN BOX BRADY BRIDGE BUYSELL CB CD CL CMBS CMO COFO COFP CORP CP CPP CS DEFLTED DINP DN "
        "DUAL EUCD EUCORP EUCP EUSOV EUSUPRA FAC FADN FOR FORWARD FUT GO IET LOFC LQN MATURED MBS MF MIO MLEG MPO MPP "
        "MPT MT MTN NONE ONITE OPT PEF PFAND PN PS PZFJ RAN REPLACD REPO RETIRED REV RVLV RVLVTRM SECLOAN SECPLEDGE "
        "SPCLA SPCLO SPCLT STN STRUCT SUPRA SWING TAN TAXA TBA TBILL TBOND TCAL TD TECP TERM TINT TIPS TNOTE TPRN "
        "TRAN UST USTB VRDN WAR WITHDRN XCN XLINKD YANK YCD"
    ),
    529: " ".join("123456789A"),
}

# A tag's place in a message: a section, to which the flags may be added. 0 is no place.
HEADER: Final = 1
BODY: Final = 2
TRAILER: Final = 3
SECTION: Final = 3  # the mask
REQUIRED: Final = 4
COUNT: Final = 8  # of a repeating group
MEMBER: Final = 16  # only inside a repeating group
UNCHECKED: Final = 32  # in the body of a message that gapless does not take


def _numbers(tags: str) -> list[int]:
    return [int(tag.rstrip("!")) for tag in tags.split()]


def _formats() -> bytes:
    table = [UNKNOWN] + [STRING] * LAST_TAG
    for form, tags in [*_FORMATS.items(), (UNKNOWN, _RETIRED)]:
        for tag in _numbers(tags):
            table[tag] = form
    for tag in _GROUPS:
        table[tag] = NATURAL
    for tag in _WORDS:
        table[tag] = WORDS
    return bytes(table)


def _members(count: int) -> list[int]:
    return [tag for member in GROUPS.get(count, ()) for tag in (member, *_members(member))]


def _places(body: str, others: int = 0) -> bytes:
    table = [others] * (LAST_TAG + 1)
    for section, tags in ((HEADER, _HEADER), (BODY, body), (TRAILER, _TRAILER)):
        for word, tag in zip(tags.split(), _numbers(tags), strict=True):
            table[tag] = section | REQUIRED * word.endswith("!") | COUNT * (tag in GROUPS)
            for member in _members(tag):
                table[member] = section | MEMBER
    return bytes(table)


GROUPS: Final = {count: _numbers(members) for count, members in _GROUPS.items()}
MEMBERS: Final = {count: frozenset(members) for count, members in GROUPS.items()}
LETTERS: Final = {tag: letters.encode() for tag, letters in _LETTERS.items()}
ALLOWED_WORDS: Final = {tag: frozenset(words.encode().split()) for tag, words in _WORDS.items()}
# Each of these has one byte for each tag.
FORMATS: Final = _formats()
PLACES: Final = {kind.encode(): _places(body) for kind, body in _BODIES.items()}
OTHER_PLACES: Final = _places("", BODY | UNCHECKED)
