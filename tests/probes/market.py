"""A FastAPI market on SQLite: market.py PORT FOLDER [BUG,…]. Without a bug it is only awkward, as real ones are."""

import asyncio
import contextlib
import html
import os
import re
import secrets
import sqlite3
import subprocess
import sys
import time
import urllib.request
import uuid
from collections import Counter
from pathlib import Path
from typing import Annotated

import jinja2
import jwt
import uvicorn
from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict

HOME, BUGS = Path(sys.argv[2]), set("".join(sys.argv[3:]).split(","))
KEY = "changeme" if "weak_key" in BUGS else secrets.token_hex(32)
app = FastAPI()
db = sqlite3.connect(HOME / "market.db", isolation_level=None, check_same_thread=False)
db.row_factory = sqlite3.Row
db.executescript("""
    pragma synchronous = off;
    create table items (id integer primary key, owner, title unique, text, colour, price default 10, featured default 0, at);
    create table credits (code);
    create table audit (body);
""")
(HOME / "docs").mkdir()
(HOME / "docs/terms.txt").write_text("Be kind.")
misses, ended, spent = Counter(), set(), set()


async def signed_in(bearer: Annotated[object, Depends(HTTPBearer())]):
    try:
        if bearer.credentials not in ended:
            return jwt.decode(bearer.credentials, KEY, ["HS256"])["sub"]
    except jwt.PyJWTError:
        pass
    raise HTTPException(401)


User = Annotated[str, Depends(signed_in)]
Json = Annotated[dict, Body()]


def found(where, *values, **more):
    """With a time and an id, as if no two replies were alike. A database's error is hidden."""
    try:
        rows = [dict(row) for row in db.execute(f"select * from items where {where}", values)]
    except sqlite3.Error as error:
        if "db_error" in BUGS:
            raise HTTPException(500, f"sqlite3.OperationalError: {error}") from None
        rows = []
    return {"items": rows, "took": time.perf_counter(), "request": str(uuid.uuid4()), **more}


@app.post("/login")
async def login(sent: Json):
    name = str(sent["name"])
    if misses[name] >= 5 and "no_lockout" not in BUGS:
        raise HTTPException(429)
    if name not in ("alice", "bob", "boss", "spare") or sent["password"] != f"{name}-password":
        misses[name] += 1
        unknown = "tells_names" in BUGS and name != "spare"
        raise HTTPException(404 if unknown else 401, f"cannot sign {name} in at {time.time()}")
    return {"token": jwt.encode({"sub": name, "jti": secrets.token_hex(8)}, KEY)}


@app.post("/logout")
async def logout(request: Request):
    if "stays_signed_in" not in BUGS:
        ended.add(request.headers["authorization"].split()[1])


class Item(BaseModel):
    model_config = ConfigDict(extra="allow")
    title: str
    text: str
    colour: str = "green"


@app.post("/items", status_code=201)
async def create(item: Item, user: User):
    db.execute("insert into audit values (?)", [item.model_dump_json()])
    values = {"owner": user, "title": item.title, "text": item.text, "colour": item.colour, "at": time.time()}
    values |= {key: value for key, value in item.model_extra.items() if f"sets_{key}" in BUGS}
    new = db.execute(
        f"insert into items ({', '.join(values)}) values ({', '.join('?' * len(values))})", [*values.values()]
    )
    return {**item.model_dump(), "id": new.lastrowid}


@app.get("/items")
async def search(user: User, title: str = ""):
    if "sql" in BUGS or "db_error" in BUGS:
        return found(f"owner = ? and title = '{title[:15] if 'db_error' in BUGS else title}'", user, asked=title)
    return found("owner = ? and title = ?", user, title, asked=title)


@app.get("/words")
async def by_any_word(user: User, q: str):
    """A half-working filter: punctuation is dropped, and any word will do."""
    words = re.findall(r"\w+", q)[:9] or ["?"]
    return found(
        f"owner = ? and ({' or '.join(['title like ?'] * len(words))})", user, *(f"%{word}%" for word in words)
    )


@app.post("/find")
async def find(user: User, sent: Json):
    title = sent["title"]["$eq"] if "operator" in BUGS and isinstance(sent["title"], dict) else str(sent["title"])
    return found("owner = ? and title = ?", user, title)


@app.get("/feed")
async def feed(user: User, page: int = 1):
    items = found("owner = ? or ?", user, "page_two" in BUGS)["items"] if page == 2 else []
    return JSONResponse(items, headers={} if page == 2 else {"Link": '</feed?page=2>; rel="next"'})


@app.get("/items/{item_id}/preview")
async def preview(item_id: int, user: User):
    mine = found("id = ? and (owner = ? or ?)", item_id, user, "header" in BUGS)["items"]
    return JSONResponse({}, 200 if mine else 404, {"X-Text": mine[0]["text"].encode().hex()} if mine else {})


@app.get(
    "/stats",
    dependencies=[] if "open_stats" in BUGS else [Depends(signed_in)],
    openapi_extra={"security": [{"HTTPBearer": []}]},
)
async def stats():
    return {"count": 1}


@app.get("/years/{year}")
async def by_year(year: int, user: User):
    return {}


@app.get("/logout")
async def also_logout(request: Request, user: User):
    ended.add(request.headers["authorization"].split()[1])


@app.delete("/items/{item_id}", status_code=204)
async def delete(item_id: str, user: User):
    if not db.execute("delete from items where owner = ? and id = ?", [user, item_id]).rowcount:
        raise HTTPException(404)


@app.patch("/star")
async def star(user: User, sent: Json):
    """It answers alike whatever it did, so only a witness can tell."""
    where, values = (f"id = {sent['id']}", []) if "sql_number" in BUGS else ("id = ?", [str(sent["id"])])
    with contextlib.suppress(sqlite3.Error):
        db.execute(f"update items set colour = 'gold' where owner = ? and {where}", [user, *values])


@app.post("/items/{item_id}")
async def overridden(item_id: int, request: Request):
    if "override" not in BUGS or request.headers.get("x-http-method-override") != "DELETE":
        raise HTTPException(405)
    db.execute("delete from items where id = ?", [item_id])


@app.get("/greet", response_class=HTMLResponse)
async def greet(name: str):
    if "template" in BUGS:
        try:
            name = jinja2.Template(name).render()
        except jinja2.TemplateError:
            name = "stranger"
    if "shell" in BUGS:
        name = subprocess.run(f'echo "{name}"', shell=True, capture_output=True, text=True, cwd=HOME).stdout
    shown = name.replace("<script>", "") if "markup" in BUGS else html.escape(name)
    return f"<p>Hello {shown}</p><script>let name = {jinja2.utils.htmlsafe_json_dumps(name)}</script>"


@app.get("/docs-file", response_class=PlainTextResponse)
async def document(name: str):
    path = HOME / "docs" / (name.replace("../", "").lstrip("/") if "file" in BUGS else os.path.basename(name))
    if not os.path.isfile(path):
        raise HTTPException(404)
    return path.read_text()


@app.get("/away")
async def away(url: str):
    if "fetches" in BUGS and url.startswith("http://localhost:"):  # the plain spelling is filtered out
        await asyncio.to_thread(urllib.request.build_opener(urllib.request.ProxyHandler({})).open, url)
    return RedirectResponse(url if url.startswith("http://127.") else "/greet?name=x")


@app.get("/takings")
async def takings(request: Request, user: User):
    if user != "boss" and not ("forwarded" in BUGS and request.headers.get("x-forwarded-for") == "127.0.0.1"):
        raise HTTPException(403)
    return {"report": "takings for the quarter"}


@app.post("/coupons")
async def coupon():
    return {"code": secrets.token_hex(6)}


@app.post("/redeem")
async def redeem(sent: Json):
    if sent["code"] in spent and "reusable" not in BUGS:
        raise HTTPException(409)
    if "racy" in BUGS:
        await asyncio.sleep(0.2)
    spent.add(sent["code"])
    db.execute("insert into credits values (?)", [sent["code"]])


@app.get("/{anything:path}", include_in_schema=False)
async def single_page(anything: str):
    return {"report": "no takings here"}


uvicorn.run(app, port=int(sys.argv[1]), log_level="critical")
