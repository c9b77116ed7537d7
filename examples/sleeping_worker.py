"""A process keeps its memory through a hibernation, and through a fork."""

import rouse

COUNTER = "n=0; while read -r _; do echo $((n += 1)); done"


def count(sandbox: rouse.Sandbox, pid: int) -> str:
    with sandbox.attach(pid, sandbox.process(pid).output_bytes) as worker:
        worker.write("\n")
        return next(iter(worker)).data.decode().strip()


with rouse.Client() as client, client.create(persistent=True) as sandbox:
    sandbox.files.write("/home/note", "hello")
    print(sandbox.exec("cat /home/note").stdout)

    pid = sandbox.start(COUNTER).pid
    print("first:", count(sandbox, pid))
    sandbox.hibernate()
    print("after a sleep:", count(sandbox, pid))
    with sandbox.fork() as copy:
        print("in a fork:", count(copy, pid))
