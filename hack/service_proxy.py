"""What kube-proxy does for a Service of several replicas: each new connection goes to the next."""

import contextlib
import itertools
import select
import socket
import socketserver
import threading


class ServiceProxy(socketserver.ThreadingTCPServer):
    """Use it in a `with`, and change `endpoints` as replicas come and go."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, address: tuple[str, int]) -> None:
        super().__init__(address, socketserver.BaseRequestHandler)
        self.endpoints: list[tuple[str, int]] = []
        self._turn = itertools.count()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, client: object, _address: object) -> None:
        assert isinstance(client, socket.socket)
        if not (endpoints := self.endpoints):
            return
        endpoint = endpoints[next(self._turn) % len(endpoints)]
        with contextlib.suppress(OSError), socket.create_connection(endpoint) as replica:
            other_end = {client: replica, replica: client}
            while True:
                for source in select.select([client, replica], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    other_end[source].sendall(data)
