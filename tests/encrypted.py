"""Settings under which roles encrypt all that they send each other, while every socket stays on loopback."""

from gapless.config.ports import on_free_ports

LINKS = {
    "engine": "listen",
    "archiver": "listen",
    "accounts": "listen",
    "admin": "listen",
    "gateway": "control",
    "feed": "control",
}


def encrypted(**settings):
    ports = on_free_ports({"partitions": settings.get("partitions", 1)})
    for section, name in LINKS.items():
        settings[section] = settings.get(section, {}) | {name: ports[section][name].replace("127.0.0.1", "0.0.0.0")}
    return settings | {"bind": "127.0.0.1", "stream": settings.get("stream", {}) | {"mode": "unicast"}}
