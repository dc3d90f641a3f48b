import os
import subprocess
from contextlib import contextmanager


@contextmanager
def running(*command, **env):
    """Starts a program and waits for its first line of output, which may give its `url`."""
    env = {"PATH": os.environ["PATH"], **env}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as child:
        try:
            line = child.stdout.readline()
            assert line, f"{command} ended at once"
            child.url = line.strip().removeprefix("listening on ")
            yield child
        finally:
            child.kill()
