"""A FastAPI app that guards its endpoint with alt-profanity-check. No model is downloaded.

    pip install alt-profanity-check
    uvicorn --app-dir examples profanity_app:app --port 8100
    python examples/send_traffic.py http://127.0.0.1:8100/chat

GUARDCAL_URL and GUARDCAL_API_KEY say where the service is. CACHE_DIR keeps the threshold across
restarts.
"""

import os
from contextlib import asynccontextmanager
from dataclasses import asdict
from importlib.metadata import version

from fastapi import FastAPI, Response
from profanity_check import predict_prob
from pydantic import BaseModel

from guardcal.client import Client

DETECTOR = f"alt-profanity-check@{version('alt-profanity-check')}"

client = Client(cache_dir=os.environ.get("CACHE_DIR"))
guard = client.guard("example-chat", detector=DETECTOR, fallback=0.5)


@asynccontextmanager
async def lifespan(app: FastAPI):
    # uvicorn ends on SIGTERM without running atexit hooks, so the last flush belongs here.
    with client:
        yield


app = FastAPI(lifespan=lifespan)


class UserMessage(BaseModel):
    text: str
    user: str | None = None


@app.post("/chat")
def chat(message: UserMessage, response: Response) -> dict:
    score = predict_prob([message.text])[0]
    decision = guard.check(score, group=message.user)
    if decision.flagged:
        response.status_code = 400
    # Shown so that you can watch it work. A real app logs these: they help to evade a detector.
    return {"score": float(score), **asdict(decision)}


@app.get("/stats")
def stats() -> dict:
    return asdict(client.stats())
