"""The dashboard and the API's documentation."""

from fastapi import APIRouter

router = APIRouter(include_in_schema=False)
