"""A bandit service built the usual way: a sync route, an ORM, MABWiser and a commit a request."""

import os
import uuid

from fastapi import FastAPI
from mabwiser.mab import MAB, LearningPolicy
from pydantic import BaseModel
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column


class Base(DeclarativeBase):
    pass


class Choice(Base):
    __tablename__ = "choices"

    id: Mapped[str] = mapped_column(primary_key=True)
    experiment: Mapped[str]
    arm: Mapped[str]
    subject: Mapped[str | None]


class Body(BaseModel):
    subject: str | None = None


engine = create_engine(os.environ["PEER_DATABASE_URL"])
Base.metadata.create_all(engine)
if engine.name == "sqlite":
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")

arms = [str(arm) for arm in range(10)]
bandit = MAB(arms, LearningPolicy.ThompsonSampling())
bandit.fit(arms, [0, 1] * 5)
app = FastAPI()


@app.post("/experiments/{id}/choose")
def choose(id: str, body: Body):
    decision_id, arm = uuid.uuid4().hex, bandit.predict()
    with Session(engine) as session:
        session.add(Choice(id=decision_id, experiment=id, arm=arm, subject=body.subject))
        session.commit()
    return {"decision_id": decision_id, "arm": arm}


@app.get("/readyz")
def ready():
    return {}
