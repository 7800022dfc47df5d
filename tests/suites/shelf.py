"""A FastAPI service with a full description, for a team that has nothing else: shelf.py PORT [BUG]."""

import itertools
import sys
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPBearer
from pydantic import BaseModel

app, books, numbers, BUG = FastAPI(), {}, itertools.count(1), "".join(sys.argv[2:])
LINKS = {name: {"operationId": name, "parameters": {"book_id": "$response.body#/id"}} for name in ("read", "remove")}


async def signed_in(bearer: Annotated[object, Depends(HTTPBearer())]):
    if bearer.credentials not in ("key-of-the-tester", "key-of-bob-himself"):
        raise HTTPException(401)
    return bearer.credentials


User = Annotated[str, Depends(signed_in)]


class Book(BaseModel):
    pages: int = 1


def own(book_id, user, bug):
    if book_id not in books or (books[book_id] != user and bug != BUG):
        raise HTTPException(404)


@app.post("/books", status_code=201, responses={201: {"links": LINKS}})
async def create(book: Book, user: User):
    books[key := next(numbers)] = user
    return {"id": key}


@app.get("/books/{book_id}", operation_id="read")
async def read(book_id: int, user: User):
    own(book_id, user, "any_read")
    return {"id": book_id}


@app.delete("/books/{book_id}", operation_id="remove", status_code=204)
async def remove(book_id: int, user: User):
    own(book_id, user, "any_remove")
    del books[book_id]


uvicorn.run(app, port=int(sys.argv[1]), log_level="critical")
