"""Calls the admin API of the exchange in a directory."""

import http.client
import json
from typing import Any

from gapless.config.fields import reach
from gapless.config.home import ADMIN_TOKEN_FILE, Home
from gapless.errors import Refusal

TIMEOUT_S = 60


class AdminClient:
    def __init__(self, home: Home) -> None:
        self._address = home.settings.admin.listen
        self._headers = {"Authorization": f"Bearer {home.credential(ADMIN_TOKEN_FILE)}"}

    def call(self, method: str, path: str, body: Any = None) -> Any:
        """Raises a Refusal with the exchange's reason."""
        connection = http.client.HTTPConnection(*reach(self._address), timeout=TIMEOUT_S)
        try:
            connection.request(method, path, None if body is None else json.dumps(body), self._headers)
            response = connection.getresponse()
            answer = json.load(response)
        except OSError as error:
            raise Refusal(f"cannot reach the admin API at {self._address}: {error}; is the exchange up?") from None
        finally:
            connection.close()
        if response.status >= 400:
            raise Refusal(answer["error"])
        return answer
