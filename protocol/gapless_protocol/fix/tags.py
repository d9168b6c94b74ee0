"""The tags that gapless reads by name, and the reasons of a session-level Reject."""

from typing import Final

ACCOUNT: Final = 1
BEGIN_SEQ_NO: Final = 7
CL_ORD_ID: Final = 11
COMMISSION: Final = 12
CUM_QTY: Final = 14
END_SEQ_NO: Final = 16
EXEC_INST: Final = 18
LAST_PX: Final = 31
LAST_QTY: Final = 32
MSG_SEQ_NUM: Final = 34
MSG_TYPE: Final = 35
NEW_SEQ_NO: Final = 36
ORDER_ID: Final = 37
ORDER_QTY: Final = 38
ORD_TYPE: Final = 40
ORIG_CL_ORD_ID: Final = 41
POSS_DUP_FLAG: Final = 43
PRICE: Final = 44
SENDER_COMP_ID: Final = 49
SENDING_TIME: Final = 52
SIDE: Final = 54
SYMBOL: Final = 55
TARGET_COMP_ID: Final = 56
TEXT: Final = 58
TIME_IN_FORCE: Final = 59
POSS_RESEND: Final = 97
ENCRYPT_METHOD: Final = 98
STOP_PX: Final = 99
HEART_BT_INT: Final = 108
MIN_QTY: Final = 110
MAX_FLOOR: Final = 111
TEST_REQ_ID: Final = 112
ORIG_SENDING_TIME: Final = 122
GAP_FILL_FLAG: Final = 123
EXPIRE_TIME: Final = 126
RESET_SEQ_NUM_FLAG: Final = 141
EXEC_TYPE: Final = 150
LEAVES_QTY: Final = 151
CASH_ORDER_QTY: Final = 152
MD_REQ_ID: Final = 262
SUBSCRIPTION_REQUEST_TYPE: Final = 263
MARKET_DEPTH: Final = 264
MD_UPDATE_TYPE: Final = 265
AGGREGATED_BOOK: Final = 266
MD_ENTRY_TYPE: Final = 269
SECURITY_REQ_ID: Final = 320
SECURITY_STATUS_REQ_ID: Final = 324
ORDER_CAPACITY: Final = 528
MASS_CANCEL_REQUEST_TYPE: Final = 530
PASSWORD: Final = 554
SECURITY_LIST_REQUEST_TYPE: Final = 559
MASS_STATUS_REQ_ID: Final = 584
MASS_STATUS_REQ_TYPE: Final = 585
NEXT_EXPECTED_MSG_SEQ_NUM: Final = 789
ORD_STATUS_REQ_ID: Final = 790
LAST_LIQUIDITY_IND: Final = 851

# Values of SessionRejectReason (373)
INVALID_TAG: Final = 0
MISSING_TAG: Final = 1
FOREIGN_TAG: Final = 2
EMPTY_VALUE: Final = 4
INCORRECT_VALUE: Final = 5
INCORRECT_FORMAT: Final = 6
COMP_ID_PROBLEM: Final = 9
SENDING_TIME_PROBLEM: Final = 10
INVALID_MSG_TYPE: Final = 11
REPEATED_TAG: Final = 13
TAG_OUT_OF_ORDER: Final = 14
GROUP_OUT_OF_ORDER: Final = 15
INCORRECT_GROUP_COUNT: Final = 16

REJECT_TEXTS: Final = {
    INVALID_TAG: "FIX 4.4 has no such tag",
    MISSING_TAG: "a required tag is missing",
    FOREIGN_TAG: "the tag does not belong to this message type",
    EMPTY_VALUE: "the tag has no value",
    INCORRECT_VALUE: "the value is not allowed for this tag",
    INCORRECT_FORMAT: "the value has the wrong format",
    COMP_ID_PROBLEM: "SenderCompID or TargetCompID is not this session's",
    SENDING_TIME_PROBLEM: "SendingTime is more than two minutes off, or before OrigSendingTime",
    INVALID_MSG_TYPE: "FIX 4.4 has no such message type",
    REPEATED_TAG: "the tag appears twice",
    TAG_OUT_OF_ORDER: "the header, the body and the trailer must come in that order",
    GROUP_OUT_OF_ORDER: "the fields of a repeating group are out of order",
    INCORRECT_GROUP_COUNT: "the repeating group has another number of entries than its count says",
}
