import os
import subprocess
import sys

from support.dev import start_dev


def test_every_reply_fits_the_document(tmp_path):
    """On a server of its own, since it has the admin key and changes whatever it can."""
    (tmp_path / "schemathesis.toml").write_text(
        '[dictionaries.features]\nvalues = ["tokens", "clicks", "projects"]\n'
        '[parameters]\n"path.account" = "acme"\n"path.feature" = "projects"\n'
        '"body.feature" = { dictionary = "features", probability = 0.9 }\n'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with start_dev(tmp_path / "data") as dev:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{dev.url}/openapi.json", "--checks", checks]
        command += ["--header", f"Authorization: Bearer {dev.admin_key}", "--phases", "fuzzing", "--seed", "1"]
        # These answer 503 with no provider to ask.
        command += ["--max-examples", "25", "--exclude-path-regex", "/(sync|import/.*)$", "--no-color"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env={"PATH": os.environ["PATH"]})
    assert run.returncode == 0, run.stdout + run.stderr
