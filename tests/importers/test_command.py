import pytest

APP = """
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPBearer
from pydantic import BaseModel

app = FastAPI()

def guard(given=Depends(HTTPBearer())):
    if given.credentials != "right":
        raise HTTPException(401)

class Order(BaseModel):
    item: str

@app.get("/orders/{number}", dependencies=[Depends(guard)], operation_id="read")
def read(number: int): ...

@app.post("/orders", dependencies=[Depends(HTTPBearer())], operation_id="create")  # any token will do: the bug
def create(order: Order): ...

@app.get("/health")
def health(): ...
"""


@pytest.mark.heavy
def test_rows_from_a_live_fastapi_app_catch_an_open_guard(project):
    project.write("app.py", APP)
    project.run("""
        services:
          app:
            run: ["${{ run.python }}", -m, uvicorn, app:app, --port, "${{ ports.app }}"]
            ready: {http: {url: "http://127.0.0.1:${{ ports.app }}/health"}}
        tests:
          - id: pass-imported-and-run
            shell:
              env: {API_URL: "http://127.0.0.1:${{ ports.app }}"}
              run: |
                curl -sf --noproxy '*' "$API_URL/openapi.json" > api.json
                matrix import api.json -o plan.yaml
                matrix run -f plan.yaml --out reads
                matrix run -f plan.yaml --profile sandbox --out inner
            expect: {exit: 1, stdout: {contains: ["2 passed, 2 skipped", "3 passed, 1 failed (create-wrong)"]}}
    """)


@pytest.mark.heavy
def test_out_is_overwritten_only_when_told(project):
    project.write("plan.md", "| ID | Command |\n|-|-|\n| A | `make` |")
    mine = project.write("out.yaml", "mine")
    assert project.matrix("import", "plan.md", "-o", "out.yaml").code == 2 and mine.read_text() == "mine"
    assert project.matrix("import", "plan.md", "-o", "plan.md", "--force").code == 2
    assert "1 ready to run" in project.matrix("import", "plan.md", "-o", "out.yaml", "--force").stdout
    assert "It looked for" in project.matrix("import", "out.yaml").stderr
