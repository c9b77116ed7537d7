"""sleeping_worker.py, for asyncio."""

import asyncio

import rouse

COUNTER = "n=0; while read -r _; do echo $((n += 1)); done"


async def count(sandbox: rouse.AsyncSandbox, pid: int) -> str:
    process = await sandbox.process(pid)
    async with await sandbox.attach(pid, process.output_bytes) as worker:
        await worker.write("\n")
        return (await anext(aiter(worker))).data.decode().strip()


async def main() -> None:
    async with rouse.AsyncClient() as client, await client.create(persistent=True) as sandbox:
        await sandbox.files.write("/home/note", "hello")
        print((await sandbox.exec("cat /home/note")).stdout)

        pid = (await sandbox.start(COUNTER)).pid
        print("first:", await count(sandbox, pid))
        await sandbox.hibernate()
        print("after a sleep:", await count(sandbox, pid))
        async with await sandbox.fork() as copy:
            print("in a fork:", await count(copy, pid))


asyncio.run(main())
