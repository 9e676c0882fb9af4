"""A FastAPI route that returns constant bytes, about the size of a threshold record."""

from fastapi import FastAPI, Response

BODY = b'"' + b"x" * 700 + b'"'

app = FastAPI(
    telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
)


@app.get("/v1/sources/s0/threshold")
async def threshold():
    return Response(BODY, media_type="application/json")
