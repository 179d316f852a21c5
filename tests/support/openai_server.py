"""A loopback server for OpenAI's Responses and Chat Completions APIs, which plays the answers that it is given."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

_ids = count(1)


@dataclass
class Answer:
    body: dict | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)
    missing: int = 0  # bytes that are promised and never sent


@dataclass
class Request:
    path: str
    authorization: str | None
    body: dict
    headers: str = ""


def error(status, code, message="No.", **headers):
    body = {"error": {"message": message, "type": "error", "param": None, "code": code}}
    return Answer(body, status, {name.replace("_", "-"): value for name, value in headers.items()})


def call(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    number = next(_ids)
    return {
        "type": "function_call",
        "id": f"fc_{number}",
        "call_id": f"call_{number}",
        "name": name,
        "arguments": text,
    }


def message(text, refusal=False):
    part = {"type": "refusal", "refusal": text} if refusal else {"type": "output_text", "text": text}
    return {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": [part]}


def response(*output, cut_off=None):
    """100 tokens in, and 20 out of which 5 are reasoning."""
    reasoning = {"type": "reasoning", "id": f"rs_{next(_ids)}", "summary": [], "encrypted_content": "opaque"}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    return {
        "object": "response",
        "status": "incomplete" if cut_off else "completed",
        "incomplete_details": cut_off and {"reason": cut_off},
        "error": None,
        "output": [reasoning, *output],
        "usage": usage | {"output_tokens_details": {"reasoning_tokens": 5}},
    }


def completion(text):
    """With the same counts."""
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": usage | {"completion_tokens_details": {"reasoning_tokens": 5}},
    }


class OpenAIServer(ThreadingHTTPServer):
    """Each of `answers` is a body, an `Answer`, or a function from the `Request` to one. The last one repeats."""

    def __init__(self, *answers):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.requests, self._lock = list(answers), [], threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            if refusal := _refusal(request):
                return refusal
            answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        answer = answer(request) if callable(answer) else answer
        return answer if isinstance(answer, Answer) else Answer(answer)


def _refusal(request):
    body = request.body
    needed = {"/v1/responses": "input", "/v1/chat/completions": "messages"}.get(
        request.path.partition("?")[0]
    )
    if needed is None:
        return error(404, "unknown_url")
    if not body.keys() >= {"model", needed} or body.get("max_output_tokens", 16) < 16:
        return error(400, "invalid_parameter")
    items = body["input"] if isinstance(body.get("input"), list) else []
    asked, answered = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    return error(400, "unanswered_call") if sorted(asked) != sorted(answered) else None


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers.get_content_type() == "application/json":
            answer = self.server.answer(
                Request(self.path, self.headers["Authorization"], body, str(self.headers))
            )
        else:
            answer = error(400, "unsupported_content_type")
        content = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        usual = {"Content-Type": "application/json", "Content-Length": len(content) + answer.missing}
        for name, value in (usual | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


# Everything that OpenAI's SDK takes from the environment and could send.
AMBIENT = {
    "OPENAI_API_KEY": "dummy-ambient-key",
    "OPENAI_ADMIN_KEY": "dummy-ambient-admin",
    "OPENAI_ORG_ID": "dummy-ambient-organisation",
    "OPENAI_PROJECT_ID": "dummy-ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Key: dummy-ambient-a\nAuthorization: dummy-ambient-b\nUser-Agent: dummy-ambient-c",
}
