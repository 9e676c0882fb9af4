"""Serving Swagger UI."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

router = APIRouter(include_in_schema=False)

_PAGE = Path(__file__).with_name("page.html").read_bytes()


@router.get("/docs")
async def reference_page() -> HTMLResponse:
    return HTMLResponse(_PAGE)
