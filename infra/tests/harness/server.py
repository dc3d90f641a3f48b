"""An HTTP server on a free loopback port."""

import json
import logging
import threading

from werkzeug import Request, Response
from werkzeug.serving import make_server

logging.getLogger("werkzeug").setLevel(logging.ERROR)


class Server:
    """Answers with `handle(request)`."""

    def __init__(self, handle):
        self.server = make_server("127.0.0.1", 0, Request.application(handle), threaded=True)
        self.address = f"127.0.0.1:{self.server.port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.server.shutdown()


def json_response(body, status=200, headers=None):
    return Response(json.dumps(body), status, headers, content_type="application/json")
