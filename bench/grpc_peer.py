"""The line job behind gRPC, on loopback: what one would write in rowpipe's place.

`python -m bench.grpc_peer MATRIX.raw RESULT.raw` starts the service in another process, and prints the time of a call
in ms. The messages are bare bytes, which spares gRPC the copies that protobuf would add.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from bench.peers import LENGTH, fit_matrix, line_job
from bench.timing import medians_ms

OPTIONS = [("grpc.max_send_message_length", -1), ("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


def serve() -> None:
    """Prints its port, and serves until its standard input closes."""
    import cupy

    fit = cupy.asarray(fit_matrix())

    def run(request: bytes, _context: object) -> bytes:
        rows = cupy.asarray(np.frombuffer(request, np.float32).reshape(-1, LENGTH))
        return bytes(line_job(cupy, rows, fit).get().data)

    handler = grpc.method_handlers_generic_handler("Line", {"Run": grpc.unary_unary_rpc_method_handler(run)})
    server = grpc.server(ThreadPoolExecutor(4), [handler], options=OPTIONS)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    sys.stdin.read()
    server.stop(0).wait()


def measure(matrix_file: str, result_file: str) -> None:
    matrix = np.fromfile(matrix_file, np.float32)
    command = sys.executable, "-m", "bench.grpc_peer"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as service:
        assert service.stdout
        with grpc.insecure_channel(f"127.0.0.1:{int(service.stdout.readline())}", OPTIONS) as channel:
            run = channel.unary_unary("/Line/Run")
            time = medians_ms(lambda: run(matrix.tobytes()))[0]
            np.frombuffer(run(matrix.tobytes()), np.float32).tofile(result_file)
    print(time)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        serve()
