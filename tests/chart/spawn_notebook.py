"""Has the real KubeSpawner create a notebook in each namespace given: python FILE NAMESPACE..."""

import asyncio
import sys
from types import SimpleNamespace

from jupyterhub.objects import Hub
from kubespawner import KubeSpawner


async def spawn(namespace):
    user = SimpleNamespace(name="student-1", escaped_name="student-1", id=1, url="/user/student-1/")
    # As zero-to-jupyterhub sets it up, with its own scheduler switched off.
    spawner = KubeSpawner(
        user=user,
        hub=Hub(),
        namespace=namespace,
        api_token="s3cret",
        mem_guarantee="1G",
        _mock=True,
    )
    # With no kubelet the pod never runs, so `start` would wait for ever.
    starting = asyncio.ensure_future(spawner.start())
    while not (await spawner.api.list_namespaced_pod(namespace)).items:
        if starting.done():
            starting.result()
        await asyncio.sleep(0.1)
    starting.cancel()


async def main():
    for namespace in sys.argv[1:]:
        await spawn(namespace)


if __name__ == "__main__":
    asyncio.run(main())
