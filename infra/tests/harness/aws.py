"""moto, behind a check of each caller's permissions."""

import io
import json
import re
import threading
from collections import defaultdict

import boto3
from botocore.config import Config
from moto.core.model_instances import reset_model_data
from moto.moto_api._internal.models import moto_api_backend
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug import Response

from harness import REGION, iam
from harness.server import Server, json_response

# The access key id of the test itself. Any other is the name of a function.
OPERATOR = "operator"
MOTO = DomainDispatcherApplication(create_backend_app)


def client(service, url, caller=OPERATOR):
    return boto3.client(
        service,
        endpoint_url=url,
        region_name=REGION,
        aws_access_key_id=caller,
        aws_secret_access_key="made-up",
        config=Config(proxies={}, retries={"max_attempts": 0}),
    )


class Aws(Server):
    def __init__(self):
        moto_api_backend.reset()
        reset_model_data()
        self.roles = {}
        self.used = defaultdict(set)
        self.denied = set()
        # moto has no locking, and rolls a transaction back by copying the table.
        self.lock = threading.Lock()
        super().__init__(self.handle)

    def client(self, service, caller=OPERATOR):
        return client(service, self.url, caller)

    def authorize(self, caller, permissions):
        self.used[caller] |= permissions
        denied = {(caller, it) for it in permissions if not iam.allows(self.roles[caller], it)}
        self.denied |= denied
        return not denied

    def handle(self, request):
        caller = re.search("Credential=([^/]+)/", request.headers["Authorization"])[1]
        body = request.get_data()
        with self.lock:
            if caller != OPERATOR:
                target = request.headers.get("X-Amz-Target")
                needed = iam.needed_for(target, json.loads(body)) if target else {iam.Permission(request.path, "*")}
                if not self.authorize(caller, needed):
                    return json_response({"__type": "AccessDeniedException", "message": f"{caller}: {needed}"}, 400)
            return Response.from_app(MOTO, request.environ | {"wsgi.input": io.BytesIO(body)}, buffered=True)
