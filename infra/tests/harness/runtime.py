"""One function instance: a real binary that takes its events from the Lambda Runtime API."""

import json
import queue
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from werkzeug import Response

from harness import ACCOUNT, BINARIES, REGION
from harness.server import Server, json_response


class InvocationError(Exception):
    pass


class Function(Server):
    def __init__(self, name, properties, aws_url):
        self.name = name
        self.timeout = properties["Timeout"]
        self.events, self.results = queue.Queue(), queue.Queue()
        self.request_ids = []
        super().__init__(self.handle)
        # Nothing is inherited, so a setting that the template lacks is missed here too.
        environment = properties["Environment"]["Variables"] | {
            "AWS_LAMBDA_RUNTIME_API": self.address,
            "AWS_LAMBDA_FUNCTION_NAME": name,
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(properties["MemorySize"]),
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": name,
            "AWS_SECRET_ACCESS_KEY": "made-up",
            "AWS_ENDPOINT_URL": aws_url,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.directory = tempfile.TemporaryDirectory()
        self.log = Path(self.directory.name, "log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [BINARIES / f"tallyhold-{name}"], env=environment, cwd=self.directory.name, stdout=log, stderr=log
            )

    def handle(self, request):
        match request.method, request.path.removeprefix("/2018-06-01/runtime/").split("/"):
            case "GET", ["invocation", "next"]:
                return self.events.get()
            case "POST", ["invocation", request_id, outcome]:
                self.results.put((request_id, outcome, request.get_data(as_text=True)))
                return Response(status=202)
        return Response(status=404)

    def invoke(self, event):
        request_id, deadline = str(uuid.uuid4()), time.time() + self.timeout
        self.request_ids.append(request_id)
        headers = {
            "Lambda-Runtime-Aws-Request-Id": request_id,
            "Lambda-Runtime-Deadline-Ms": str(int(deadline * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{self.name}",
        }
        self.events.put(json_response(event, headers=headers))
        while self.process.poll() is None and time.time() < deadline:
            try:
                answered_id, outcome, body = self.results.get(timeout=0.2)
            except queue.Empty:
                continue
            if (answered_id, outcome) != (request_id, "response"):
                raise InvocationError(f"{self.name}: {body}")
            return json.loads(body)
        raise InvocationError(f"{self.name} exited or timed out")

    def output(self):
        return self.log.read_text().splitlines()

    def close(self):
        self.process.kill()
        self.process.wait()
        self.events.put(Response(status=410))
        super().close()
        self.directory.cleanup()
