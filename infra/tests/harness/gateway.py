"""API Gateway's HTTP API: route selection and payload format 2.0."""

import base64
import json
import re
import time
from dataclasses import dataclass
from urllib.parse import unquote

from harness import ACCOUNT

HOST = "api.invalid"


@dataclass
class Reply:
    status: int
    headers: dict
    text: str
    cookies: list

    def json(self, status=200):
        assert self.status == status, f"{self.status}: {self.text}"
        return json.loads(self.text)


def select_route(template, method, path):
    """The most specific route that matches, as (function, route key), or None."""
    matching = [
        (function, route)
        for function, _, route in template.events("HttpApi")
        if route["Method"] in (method, "ANY") and re.fullmatch(pattern_of(route["Path"]), path)
    ]
    if not matching:
        return None
    function, route = max(matching, key=lambda it: ("+}" not in it[1]["Path"], len(it[1]["Path"].partition("{")[0])))
    return function, f"{route['Method']} {route['Path']}"


def pattern_of(path):
    parts = path.split("/")
    return "/".join(".+" if it.endswith("+}") else "[^/]+" if it.startswith("{") else re.escape(it) for it in parts)


def event_for(route_key, method, target, headers, body):
    path, _, query = target.partition("?")
    # API Gateway decodes the path, and passes only these content types as text.
    path = unquote(path)
    is_text = headers.get("content-type", "").startswith(("text/", "application/json"))
    http = {"method": method, "path": path, "protocol": "HTTP/1.1", "sourceIp": "127.0.0.1", "userAgent": "test"}
    event = {
        "version": "2.0",
        "routeKey": route_key,
        "rawPath": path,
        "rawQueryString": query,
        "headers": {"host": HOST, "x-forwarded-proto": "https"} | headers,
        "requestContext": {
            "accountId": ACCOUNT,
            "apiId": "api",
            "domainName": HOST,
            "http": http,
            "requestId": "gateway-request",
            "routeKey": route_key,
            "stage": "$default",
            "timeEpoch": int(time.time() * 1000),
        },
        "isBase64Encoded": bool(body) and not is_text,
    }
    if "cookie" in headers:
        event["cookies"] = event["headers"].pop("cookie").split("; ")
    return event | {"body": body if is_text else base64.b64encode(body.encode()).decode()} if body else event


def reply_of(result):
    body = result.get("body") or ""
    text = base64.b64decode(body).decode() if result.get("isBase64Encoded") else body
    return Reply(result["statusCode"], result.get("headers", {}), text, result.get("cookies", []))
