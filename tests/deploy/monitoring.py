"""Asks a real Prometheus."""

import json
import urllib.parse
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def ask(address, expression):
    """The values of an instant query; none while Prometheus is starting."""
    url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as response:
            return [float(series["value"][1]) for series in json.load(response)["data"]["result"]]
    except OSError:
        return []


def empty_dashboard_queries(address):
    panels = json.loads((DEPLOY / "grafana/dashboards/gapless.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel.get("targets", ())]
    assert queries
    filled = [query.replace("$exchange", "main").replace("$__rate_interval", "1m") for query in queries]
    # A quantile of no observations is NaN, which the comparison leaves out.
    return [query for query in filled if not ask(address, f"({query}) >= 0")]
