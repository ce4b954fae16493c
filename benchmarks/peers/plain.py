"""The unit of speed: an ordinary FastAPI route that parses a small body and returns a constant."""

from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Body(BaseModel):
    subject: str | None = None
    context: dict[str, float] | None = None


@app.post("/experiments/{id}/choose")
async def choose(id: str, body: Body):
    return {"decision_id": "0" * 44, "experiment_id": id, "arm": "3", "probability": 0.1}


@app.get("/readyz")
async def ready():
    return {}
