"""A stand-in for AWS, built from the template, that runs the real binaries on loopback."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BINARIES = Path(os.environ.get("TALLYHOLD_BIN_DIR", ROOT / "target/debug"))
REGION = "us-east-1"
# moto's account.
ACCOUNT = "123456789012"
STACK = "test-stack"
