"""A server on loopback that speaks OpenAI's chat protocol, and knows the topics of `support.topic_rows`."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import TOPICS


def topic_of(text):
    words = set(text.split())
    return next((topic for topic, own in TOPICS.items() if words & set(own)), None)


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 50, "completion_tokens": 2}}


def failure(status, message="No.", **headers):
    return status, {"error": {"message": message}}, headers


class ChatServer(ThreadingHTTPServer):
    """`respond` gets a request's number, its text and its body. It returns a reply, or None for the topic."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, respond=lambda number, text, body: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.url = respond, f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.answered = [], []  # (headers, body), and the texts that got status 200
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = body["messages"][-1]["content"].removeprefix("<text>\n").removesuffix("\n</text>")
        with self.server.lock:
            number = len(self.server.requests)
            self.server.requests.append(({name.lower(): value for name, value in self.headers.items()}, body))
        status, reply, *headers = self.server.respond(number, text, body) or completion(topic_of(text))
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        if status == 200:
            self.server.answered.append(text)
        with suppress(OSError):  # the client may have given up
            self.send_response(status)
            for name, value in (headers[0] if headers else {}).items():
                self.send_header(name.replace("_", "-"), value)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
