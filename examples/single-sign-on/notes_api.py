"""Notes over GraphQL, for a provider's access tokens or a cookie session: notes_api.py PORT ISSUER [BUG]"""

import base64
import hashlib
import os
import secrets
import sys
from urllib.parse import urlencode

import httpx
import strawberry
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse
from graphql import GraphQLError
from strawberry.fastapi import GraphQLRouter

PORT, ISSUER, BUG = int(sys.argv[1]), sys.argv[2], "".join(sys.argv[3:])
CALLBACK = f"http://127.0.0.1:{PORT}/callback"
provider = httpx.AsyncClient(base_url=ISSUER, auth=("notes", os.environ["CLIENT_SECRET"]), trust_env=False)
verifiers: dict[str, str] = {}
sessions: dict[str, str] = {}


async def holder_of(token: str) -> str | None:
    about = (await provider.post("/token/introspection", data={"token": token})).json()
    return str(about.get("sub") or about["client_id"]) if about.get("active") else None


async def sender(info: strawberry.Info, owner: str | None = None) -> str:
    request = info.context["request"]
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    name = await holder_of(token) if token else sessions.get(request.cookies.get("sid", ""))
    if not name:
        raise GraphQLError("Sign in first", extensions={"code": "UNAUTHENTICATED"})
    if owner not in (None, name):
        raise GraphQLError("That is not yours", extensions={"code": "FORBIDDEN"})
    return name


@strawberry.type
class Note:
    id: int
    owner: str
    words: strawberry.Private[str]

    @strawberry.field
    async def text(self, info: strawberry.Info) -> str | None:
        await sender(info, None if BUG == "open_field" else self.owner)
        return self.words


notes: dict[int, Note] = {}


@strawberry.type
class Query:
    @strawberry.field
    async def me(self, info: strawberry.Info) -> str:
        return await sender(info)

    @strawberry.field
    async def note(self, info: strawberry.Info, id: int) -> Note | None:
        await sender(info)
        return notes.get(id)


@strawberry.type
class Mutation:
    @strawberry.mutation
    async def add_note(self, info: strawberry.Info, text: str) -> Note:
        note = Note(id=secrets.randbelow(10**9), owner=await sender(info), words=text)
        return notes.setdefault(note.id, note)

    @strawberry.mutation
    async def delete_note(self, info: strawberry.Info, id: int) -> bool:
        await sender(info, notes[id].owner if id in notes and BUG != "any_owner" else None)
        return notes.pop(id, None) is not None


app = FastAPI()
app.include_router(GraphQLRouter(strawberry.Schema(Query, Mutation)), prefix="/graphql")


@app.get("/login")
def login() -> RedirectResponse:
    verifier = verifiers[state := secrets.token_urlsafe()] = secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
    query = {"client_id": "notes", "response_type": "code", "scope": "openid", "redirect_uri": CALLBACK, "state": state}
    reply = RedirectResponse(f"{ISSUER}/auth?{urlencode(query)}&code_challenge={challenge}&code_challenge_method=S256")
    reply.set_cookie("state", state, httponly=True)
    return reply


@app.get("/callback")
async def callback(request: Request, code: str, state: str) -> RedirectResponse:
    if state != request.cookies.get("state") or state not in verifiers:
        raise HTTPException(400)
    grant = {"grant_type": "authorization_code", "code": code, "redirect_uri": CALLBACK}
    tokens = (await provider.post("/token", data=grant | {"code_verifier": verifiers.pop(state)})).json()
    sessions[session := secrets.token_urlsafe()] = await holder_of(tokens["access_token"]) or ""
    reply = RedirectResponse("/", 303)
    reply.set_cookie("sid", session, httponly=True)
    return reply


@app.get("/")
def home(request: Request) -> dict[str, str | None]:
    return {"name": sessions.get(request.cookies.get("sid", ""))}


uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="error")
