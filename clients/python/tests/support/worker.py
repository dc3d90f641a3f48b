"""Reports 120 tokens, then uses 30 that it has had no time to report, and waits to be killed."""

import os
import sys
import time

from tallyhold import Tallyhold

tally = Tallyhold(os.environ["TALLYHOLD_URL"], os.environ["TALLYHOLD_KEY"])
with tally.hold(sys.argv[1], feature="tokens", amount=500, report_seconds=2) as job:
    job.use(120)
    while job.hold["used"] < 120:
        time.sleep(0.005)
    job.use(30)
    print("working", flush=True)
    time.sleep(60)
