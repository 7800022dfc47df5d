"""A FastAPI tracker on SQLAlchemy: tracker.py PORT DATABASE_URL IDS [BUG,…].

IDS is `number`, `uuid` or `name`, which the client chooses. Sessions are cookies, and writes need a CSRF token.
Each bug checks the parent and trusts the child.
"""

import itertools
import secrets
import sys
import uuid
from typing import Annotated

import sqlalchemy
import strawberry
import uvicorn
from fastapi import Body, Depends, FastAPI, HTTPException, Request, Response
from strawberry.fastapi import GraphQLRouter

IDS, BUGS = sys.argv[3], set("".join(sys.argv[4:]).split(","))
app, sessions, numbers = FastAPI(), {}, {table: itertools.count(1) for table in ("projects", "labels", "tasks")}
db = sqlalchemy.create_engine(
    sys.argv[2].replace("postgresql:", "postgresql+psycopg:"), isolation_level="AUTOCOMMIT"
).connect()


def sql(query, **values):
    result = db.execute(sqlalchemy.text(query), values)
    return [dict(row) for row in result.mappings()] if result.returns_rows else []


for table, columns in {
    "projects": "",
    "labels": "",
    "tasks": ", project text, label text, done int",
    "notes": "",
}.items():
    sql(f"drop table if exists {table}")
    sql(f"create table {table} (id text, owner text, title text{columns})")


async def signed_in(request: Request):
    user, token = sessions.get(request.cookies.get("session"), (None, None))
    if not user or (request.method != "GET" and request.headers.get("x-csrf-token") != token):
        raise HTTPException(403 if user else 401)
    return user


User, Json = Annotated[str, Depends(signed_in)], Annotated[dict, Body()]


def make(table, user, sent, **more):
    key = {"number": next(numbers[table]), "uuid": str(uuid.uuid4()), "name": sent.get("name")}[IDS]
    row = {"id": str(key), "owner": user, "title": str(sent.get("title")), **more}
    sql(f"insert into {table} ({', '.join(row)}) values (:{', :'.join(row)})", **row)
    return row | {"id": key}


def find(table, key, user, bug=None):
    found = sql(f"select * from {table} where id = :id", id=str(key))
    return next((row for row in found if row["owner"] == user or bug in BUGS), None)


def need(*arguments):
    if not (row := find(*arguments)):
        raise HTTPException(404)
    return row


@app.post("/login")
async def login(sent: Json, response: Response):
    sessions[session := secrets.token_hex(16)] = sent["name"], (token := secrets.token_hex(16))
    response.set_cookie("session", session)
    return {"csrf": token, "name": sent["name"]}


@app.get("/me")
async def me(user: User):
    return {"name": user}


@app.post("/projects/{project}/tasks", status_code=201)
async def add_task(project: str, sent: Json, user: User):
    """A label that is not theirs is dropped without a word."""
    need("projects", project, user)
    label = find("labels", sent.get("meta", {}).get("label", {}).get("id"), user, "nested")
    where = sent["projectId"] if "body" in BUGS and find("projects", sent.get("projectId"), user, "body") else project
    return {"id": make("tasks", user, sent, project=str(where), label=label and label["id"], done=0)["id"]}


@app.get("/projects/{project}/tasks/{task}")
async def task(project: str, task: str, user: User):
    return need("projects", project, user) and need("tasks", task, user, "path")


@app.get("/projects/{project}/count")
async def count(project: str, like: str, user: User):
    need("projects", project, user)
    return {"titles": [row["title"].split()[0] for row in [find("tasks", like, user, "query")] if row]}


@app.post("/projects/{project}/finish")
async def finish(project: str, sent: Json, user: User):
    need("projects", project, user)
    for number, key in enumerate(sent["tasks"]):
        if find("tasks", key, user, "list" if number else None) and find("tasks", sent["tasks"][0], user):
            sql("update tasks set done = done + 1 where id = :id", id=str(key))


@app.post("/users/{name}/notes", status_code=201)
async def add_note(name: str, sent: Json, user: User):
    """Each user's notes are counted apart."""
    if name != user:
        raise HTTPException(403)
    number = len(sql("select 1 from notes where owner = :user", user=user)) + 1
    sql("insert into notes values (:id, :user, :title)", id=str(number), user=user, title=sent["title"])
    return {"id": number}


@app.get("/users/{name}/notes/{note}")
async def note(name: str, note: str, user: User):
    return need("notes", note if name == user else "", user)


@strawberry.type
class Query:
    @strawberry.field
    def title(self, info: strawberry.Info, project: strawberry.ID, task: strawberry.ID) -> str | None:
        user = sessions.get(info.context["request"].cookies.get("session"), [None])[0]
        return find("projects", project, user) and (find("tasks", task, user, "graphql") or {}).get("title")


app.include_router(GraphQLRouter(strawberry.Schema(Query)), prefix="/graphql")


@app.post("/{table}", status_code=201)
async def create(table: str, sent: Json, user: User):
    if table not in ("projects", "labels") or user == "guest":
        raise HTTPException(403)
    return make(table, user, sent)


uvicorn.run(app, port=int(sys.argv[1]), log_level="critical")
