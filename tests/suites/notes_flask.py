"""A Flask service that reads a filter which is no number as no filter: notes_flask.py PORT."""

import itertools
import sys

from flask import Flask, abort, request

app, numbers = Flask(__name__), itertools.count(100)
notes = {number: {"id": number, "folder": 1} for number in range(1, 6)}


@app.route("/notes", methods=["GET", "POST", "PATCH", "DELETE"], strict_slashes=False)
def many():
    if request.method != "GET" and request.headers.get("X-User") != "alice":
        abort(403)
    folder = request.args.get("folder", type=int)
    chosen = [note for note in notes.values() if folder in (None, note["folder"])]
    if request.method == "POST":
        notes[key] = {"id": (key := next(numbers)), "folder": 777}
        return notes[key], 201
    for note in chosen if request.method == "PATCH" else ():
        note["title"] = str(request.json.get("title"))
    for note in chosen if request.method == "DELETE" else ():
        del notes[note["id"]]
    return chosen


app.run(port=int(sys.argv[1]))
